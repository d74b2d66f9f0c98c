"""YAML as people type it: a mistake names its line, and a repeated key is one."""

from pathlib import Path
from typing import Any

import yaml

from fedcc.errors import FedccError

MAX_YAML_BYTES = 1_000_000


def read_yaml(file: Path, *, all_text: bool = False) -> Any:
    """The file's values. With `all_text` every scalar stays as typed, so that `no` and `010` can be names."""
    loader_type = yaml.BaseLoader if all_text else yaml.SafeLoader
    try:
        if file.stat().st_size > MAX_YAML_BYTES:
            raise FedccError(f"{file}: larger than {MAX_YAML_BYTES // 10**6} MB, so it is no settings file")
        loader = loader_type(file.read_bytes())
        root = loader.get_single_node()
        if root is None:
            raise FedccError(f"{file}: the file is empty")
        _refuse_repeated_keys(root, file, set())
        return loader.construct_document(root)
    except OSError as error:
        raise FedccError(f"{file}: cannot be read: {error.strerror}") from None
    except yaml.reader.ReaderError:
        raise FedccError(f"{file}: is not plain UTF-8 text; save it again with the encoding UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FedccError(f"{file}:{line}: {error.problem}; {_cure(error)}") from None
    except (ValueError, RecursionError) as error:
        raise FedccError(f"{file}: is not valid YAML: {error}") from None


def _cure(error: yaml.MarkedYAMLError) -> str:
    if "double-quoted" in (error.context or ""):
        return "put patterns and Windows paths in 'single quotes'"
    if error.problem_mark and "\u00a0" in (error.problem_mark.buffer or ""):
        return "the file has no-break spaces, as text pasted from a mail has; type plain spaces in their place"
    if "'\\t'" in (error.problem or ""):
        return "use spaces, not tabs"
    return "check the indentation, brackets and quotes here and on the line before"


def _refuse_repeated_keys(node: yaml.Node, file: Path, visited: set[int]) -> None:
    """PyYAML keeps the last of two equal keys without a word."""
    if not isinstance(node, yaml.MappingNode) or id(node) in visited:
        return
    visited.add(id(node))
    lines: dict[str, int] = {}
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode):
            line = key.start_mark.line + 1
            if key.value in lines:
                raise FedccError(f"{file}:{line}: `{key.value}` is already set on line {lines[key.value]}; keep one")
            lines[key.value] = line
        _refuse_repeated_keys(value, file, visited)
