"""The release number, read by the build and stored in every run, and those of its libraries."""

__version__ = "0.1.0"

_LIBRARIES = ("numpy", "scipy", "numba", "mujoco", "torch", "botorch", "cmaes", "sbi", "gymnasium")


def installed(*others: str) -> dict[str, str]:
    """The versions that results depend on, and those of the `others`."""
    import platform
    from contextlib import suppress
    from importlib import metadata

    versions = {"sim2real": __version__, "python": platform.python_version()}
    for name in (*_LIBRARIES, *others):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
