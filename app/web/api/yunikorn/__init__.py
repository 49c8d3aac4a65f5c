"""The routes under /ws/v1, with YuniKorn's names, units and errors."""
