from tests.audit.conftest import dancin, oracle, tasks

__all__ = ["dancin", "oracle", "tasks"]
