"""A model's name and decoding options, stored for the page, the command line and Python alike."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from engine.errors import InputError
from engine.options import Options

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SavedSettings:
    model: str
    options: Options

    def to_json(self) -> str:
        stored = {"format_version": FORMAT_VERSION, "model": self.model, "options": asdict(self.options)}
        return json.dumps(stored, indent=2) + "\n"

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        name = Path(path).name
        try:
            stored = json.loads(Path(path).read_bytes())
            if int(stored["format_version"]) > FORMAT_VERSION:
                raise InputError("it was saved by a newer Gammascope.")
            return cls(str(stored["model"]), Options.from_dict(stored["options"]))
        except OSError as error:
            raise InputError(f"The settings file {name} cannot be read: {error.strerror}.") from error
        except json.JSONDecodeError as error:
            raise InputError(f"The settings file {name} is not valid JSON at line {error.lineno}.") from error
        except InputError as error:
            raise InputError(f"The settings file {name} cannot be used: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{name} is not a settings file: it needs format_version, model and options."
            ) from error
