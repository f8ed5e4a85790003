"""The edmd server: doors call use cases, which call the store and the domain."""

import os

# Starting a program as another user, as for PostgreSQL under root, takes a real fork. gRPC's fork
# handlers would start threads in the child, which abort it when its descriptors are closed before
# the exec. No child goes on using its parent's gRPC. This is read with the first channel or server.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
