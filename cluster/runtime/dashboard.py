"""A cluster's dashboard port: its authentication, its versions, and its client for jobs."""

import json
import logging
import os
from importlib.metadata import metadata
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import requests
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from rondel.algos.core.errors import RondelError

TIMEOUT_SECONDS = 10
# A cluster without authentication refuses any token. Given this header, Ray's client adds none.
NO_TOKEN = {"Authorization": ""}


class NotFound(requests.RequestException):
    """The dashboard has nothing at that path."""


class Dashboard:
    def __init__(self, address: str) -> None:
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        if urlsplit(self.address).scheme not in ("http", "https"):
            raise RondelError(f"--address takes a dashboard's http://HOST:8265, not {address}")
        self._headers = NO_TOKEN

    def connect(self) -> JobSubmissionClient:
        """From here on, requests carry the user's token if the cluster asks for one."""
        try:
            if self.json("/api/authentication_mode")["authentication_mode"] != "disabled":
                self._headers = {"Authorization": f"Bearer {_token()}"}
        except NotFound:  # a Ray from before authentication, which `check_versions` will name
            pass
        self.get("/api/version")
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        logging.getLogger("ray._private.runtime_env").setLevel(logging.ERROR)
        # Ray's client prefers this variable, and then RAY_ADDRESS, to the address it is given.
        with mock.patch.dict(os.environ, RAY_API_SERVER_ADDRESS=self.address):
            return JobSubmissionClient(self.address, headers=dict(self._headers))

    def check_versions(self) -> None:
        """Refuse a cluster whose Ray or Python is outside the ranges in pyproject.toml."""
        cluster, package = self.json("/api/v0/cluster_metadata")["data"], metadata("rondel")
        needs = {r.name: r.specifier for r in map(Requirement, package.json["requires_dist"])}
        for name, version, supported in (
            ("Ray", cluster["rayVersion"], needs["ray"]),
            ("Python", cluster["pythonVersion"], SpecifierSet(package["Requires-Python"])),
        ):
            if not supported.contains(version, prereleases=True):
                raise RondelError(
                    f"the cluster at {self.address} runs {name} {version}, and Rondel needs "
                    f"{name}{supported}. Install that on every node, and start Ray again"
                )

    def json(self, path: str) -> Any:
        try:
            return json.loads(self.get(path))
        except json.JSONDecodeError:
            raise requests.RequestException(f"{path} did not answer in JSON") from None

    def get(self, path: str, **query: str | None) -> bytes:
        """With a time limit, which Ray's own client lacks."""
        response = requests.get(
            self.address + path, params=query, headers=self._headers, timeout=TIMEOUT_SECONDS
        )
        if response.status_code in (401, 403):
            raise AuthenticationError(response.text)
        if response.status_code == 404:
            raise NotFound(path)
        response.raise_for_status()
        return bytes(response.content)


def _token() -> str:
    """From the places where Ray looks for it. Empty if there is none."""
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return (os.environ.get("RAY_AUTH_TOKEN") or (path.read_text() if path.exists() else "")).strip()
