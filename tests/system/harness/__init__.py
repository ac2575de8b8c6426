"""Starts the real programs that the system tests need, on loopback, and stops them again."""

from .broker import PASSWORD, USER, Broker, Record
from .certificates import Certificates
from .http import Request, Sink, get
from .process import Process, free_port
from .prometheus import Alertmanager, Prometheus
from .stipule import Server, Stipule
from .waiting import stays, wait_for, wait_until_equal
from .workload import REPOSITORY, Workload

__all__ = [
    "PASSWORD",
    "REPOSITORY",
    "USER",
    "Alertmanager",
    "Broker",
    "Certificates",
    "Process",
    "Prometheus",
    "Record",
    "Request",
    "Server",
    "Sink",
    "Stipule",
    "Workload",
    "free_port",
    "get",
    "stays",
    "wait_for",
    "wait_until_equal",
]
