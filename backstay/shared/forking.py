"""A service that starts programs imports this before gRPC, which reads the variable once.

uvloop starts a program by forking, and gRPC's handlers for a fork can crash or hang the child.
"""

import os

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
