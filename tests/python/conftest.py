"""Shared fixtures and helpers: the command, Spark, and datasets of each kind and id width."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
import sys
import textwrap
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path

import bucket_server
import numpy as np
import pytest
from buckets import Prefix, Proxy

import shardc

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def pytest_configure():
    """Keeps a test that names a bucket without the `bucket` fixture on this machine."""
    os.environ.update(bucket_server.environment(bucket_server.NOWHERE))
