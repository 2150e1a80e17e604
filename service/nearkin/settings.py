"""Everything that an operator can set, each also as the variable NEARKIN_<NAME>."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated

import psutil
from platformdirs import user_data_path
from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _cgroup_files(root: Path, controller: str, *names: str) -> Iterator[list[str]]:
    """Yield the words of some files, for this process's cgroup and each one above it.

    A limit on any of them applies. Version 1 has a folder for each controller, and version 2 none.
    """
    own = root / "proc/self/cgroup"
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            for group in (inner := PurePosixPath(path.lstrip("/"))), *inner.parents:
                files = [file for name in names if (file := mount / group / name).exists()]
                yield [word for file in files for word in file.read_text().split()]


def usable_memory(root: Path = Path("/")) -> int:
    found = _cgroup_files(root, "memory", "memory.max", "memory.limit_in_bytes")
    limits = [int(word) for words in found for word in words if word.isdigit()]
    return min([int(psutil.virtual_memory().total), *limits])


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    found = _cgroup_files(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    quotas = [-(-int(words[0]) // int(words[1])) for words in found if words and words[0].isdigit()]
    return min([cores or 1, *quotas])


def _default_store() -> str:
    return f"sqlite:///{user_data_path('nearkin', appauthor=False) / 'nearkin.db'}"


Names = Annotated[
    tuple[str, ...],
    NoDecode,
    BeforeValidator(lambda value: value.replace(",", " ").split() if type(value) is str else value),
]


def _split_at_commas(value: object) -> object:
    return (
        [part.strip() for part in value.split(",") if part.strip()] if type(value) is str else value
    )


Paths = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARKIN_", frozen=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(
        8000, ge=0, le=65535, description="The port to listen on. Kubernetes' `tcp://…` is ignored."
    )
    samples: bool = Field(False, description="Serve the sample datasets too.")
    store: str = Field(
        default_factory=_default_store,
        description="`sqlite:///path`, `postgresql://user@host/database`, or `memory` for a "
        "temporary one. By default, `nearkin.db` in the user's data folder.",
        repr=False,
    )
    workers: int = Field(1, ge=1, description="The number of processes for `nearkin serve`.")
    cluster: str | None = Field(None, description="The address of a Dask scheduler, for shards.")
    shard_rows: int = Field(
        1_000_000, ge=1, description="The most rows in a shard. Larger datasets are sharded."
    )
    cluster_wait_seconds: float = Field(
        10, gt=0, description="How long a request waits for a missing or frozen worker."
    )
    keep_alive_seconds: int = Field(
        75,
        ge=1,
        description="How long `nearkin serve` keeps an idle connection open. Keep it above the "
        "idle timeout of any proxy in front.",
    )
    shutdown_seconds: int = Field(
        20, ge=1, description="How long `nearkin serve` lets open requests finish when it stops."
    )
    refresh_seconds: float = Field(
        0.5, gt=0, description="How often to look for other servers' writes to the store."
    )
    upkeep_seconds: float = Field(
        1,
        ge=0,
        description="How often to test stored models on new outcomes, and to see whether they "
        "should learn again. With 0, this server leaves that and its series to others.",
    )
    threads: int = Field(
        default_factory=lambda: usable_cores(),
        ge=1,
        description="The threads that one search may use. By default, one for each usable core.",
    )
    memory_budget: ByteSize = Field(
        default_factory=lambda: ByteSize(usable_memory() // 2),
        gt=0,
        description="The memory for datasets, caches and running requests. By default, half of "
        "the machine's memory or of its cgroup's limit.",
    )
    max_upload_bytes: ByteSize = Field(
        ByteSize(4 * 2**30), gt=0, description="The largest file in a request."
    )
    max_json_bytes: ByteSize = Field(
        ByteSize(256 * 2**20), gt=0, description="The largest JSON request."
    )
    max_rows: int = Field(
        100_000_000, ge=1, lt=2**31, description="The most rows in a dataset or a request."
    )
    max_width: int = Field(
        65_536, ge=1, description="The most columns in a dataset, and coordinates once encoded."
    )
    max_reply_values: int = Field(
        50_000_000, ge=1, description="The most numbers and labels in a JSON reply."
    )
    max_request_seconds: float = Field(
        120, gt=0, description="The longest estimated time of a request that is not a job."
    )
    max_job_seconds: float = Field(86_400, gt=0, description="The longest estimated time of a job.")
    max_queue: int = Field(
        64, ge=0, description="The requests that may wait in a lane before the next gets 503."
    )
    max_jobs: int = Field(100, ge=1, description="The most jobs that are kept, finished or not.")
    job_keep_seconds: float = Field(3600, gt=0, description="How long a finished job is kept.")
    history_seconds: float = Field(
        7 * 86_400, ge=0, description="How long a version is kept after it has been replaced."
    )
    history_versions: int = Field(
        1000,
        ge=1,
        lt=2**31,
        description="The most versions of a dataset or model, besides pinned ones.",
    )
    embedding_models: Paths = Field(
        (), description="The Hugging Face names and the folders that `embedding` may name."
    )
    api_key: SecretStr | None = Field(None, description="The bearer key for reading and writing.")
    read_key: SecretStr | None = Field(None, description="A bearer key that cannot write.")
    keys_file: Path | None = Field(None, description="The file of keys that `nearkin keys` makes.")
    no_auth: bool = Field(False, description="Listen beyond loopback even without a key.")
    allowed_hosts: Names = Field(
        (), description="Domain names under which a server without a key may be reached."
    )
    cors_origins: Names = Field((), description="Other sites whose pages may call the API.")
    access_log: bool = Field(True, description="Log a line for each request.")

    @field_validator("port", mode="before")
    @classmethod
    def _is_not_a_service_link(cls, port: object) -> object:
        """Kubernetes sets NEARKIN_PORT=tcp://… in every pod beside a Service named nearkin."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("workers", "cluster")
    @classmethod
    def _has_a_shared_store(cls, value: object, info: ValidationInfo) -> object:
        if value not in (1, None, "") and info.data.get("store") == "memory":
            raise ValueError("other processes cannot read the store `memory`; give `store` a URL")
        return value

    @field_validator("api_key", "read_key")
    @classmethod
    def _is_a_usable_key(cls, key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if key is not None and not re.fullmatch("[!-~]+", key.get_secret_value()):
            raise ValueError("a key is one or more printable ASCII characters, without spaces")
        if key is not None and info.field_name == "read_key" and not info.data.get("api_key"):
            raise ValueError("a read key needs NEARKIN_API_KEY too, or nobody could write")
        return key
