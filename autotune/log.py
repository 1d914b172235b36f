"""The logger. It is silent in other people's programs until they call `logger.enable("autotune")`."""

from loguru import logger

logger.disable("autotune")

__all__ = ["logger"]
