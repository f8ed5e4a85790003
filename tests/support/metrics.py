"""Reads a server's metrics with Prometheus's own parser."""

import time
from collections import Counter

import requests
from prometheus_client.parser import text_string_to_metric_families


def scrape(server):
    """By the sample's name and its labels' values, in the order of the labels' names."""
    text = requests.get(f"{server.http}/metrics", timeout=60).text
    return Counter(
        {
            " ".join(
                [sample.name, *(value for _, value in sorted(sample.labels.items()))]
            ): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
    )


def scrape_until(server, condition):
    """Some figures are a moment old."""
    deadline = time.monotonic() + 60
    while not condition(found := scrape(server)):
        assert time.monotonic() < deadline, found
        time.sleep(0.05)
    return found
