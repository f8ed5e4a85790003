FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
COPY clients/python clients/python
RUN python -m venv /opt/edmd && /opt/edmd/bin/pip install --no-cache-dir .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/edmd edmd
COPY --from=build /opt/edmd /opt/edmd
# The kernels are compiled on the first start, for the processor at hand, and kept in the volume.
ENV PATH=/opt/edmd/bin:$PATH \
    EDMD_CONFIG=/etc/edmd/edmd.toml \
    NUMBA_CACHE_DIR=/var/lib/edmd/kernels
USER 10001
WORKDIR /var/lib/edmd
VOLUME /var/lib/edmd
EXPOSE 8380 8381 8382
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8380/health/ready')"]
ENTRYPOINT ["edmd"]
CMD ["serve"]
