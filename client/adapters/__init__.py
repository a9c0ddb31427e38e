"""Watching an agent from inside its framework.

A supervisor decides, in this process or through the fleet. Each of the other modules here connects
one framework to a supervisor, and is the only one to import that framework.
"""

from .fleet import FleetSupervisor
from .runs import AgentStopped, Run
from .supervisor import Supervisor

__all__ = ["AgentStopped", "FleetSupervisor", "Run", "Supervisor"]
