"""The typed form of a configuration. docs/settings.md describes every key."""

from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from omegaconf import MISSING, OmegaConf

from plantbench.preprocessing.cache import Cache
from plantbench.specs import SPECS, Sampling, TaskSpec
from plantbench.split_dataset import SplitDataset
from plantbench.splits import Scheme, species_list

#: The sections in which `_target_` replaces a stock class, each with the keys that only the stock class takes.
STOCK_ARGUMENTS = {
    "data": (),
    "loss": ("name", "smoothing", "class_weights"),
    "optim": ("name", "momentum", "eps"),
    "logger": ("name", "project", "entity", "mode", "tags", "images", "model"),
}


@dataclass
class DataSettings(Sampling):
    root: str = MISSING
    published: str | None = None
    train_species: Any = None  # one name or a list
    size: int | None = 128
    batch_size: int = 32
    workers: int | None = None
    sides: list[int] | None = None
    plant_px: float = 18
    enlarge: float = 1.0
    paste: float = 0.0
    depth_as: str = "height"
    skip_dark: bool = True
    window: int = 1
    spread: bool = False
    overgrown: float = 0.0
    train_fraction: float = 1.0
    balance_classes: bool = False
    mixup: float = 0.0
    cutmix: float = 0.0


@dataclass
class LossSettings:
    name: str = "cross_entropy"
    smoothing: float = 0.0
    class_weights: Any = None  # `balanced`, or a weight for each of some class names


@dataclass
class OptimSettings:
    name: str = "adam"
    lr: float = 1e-3
    backbone_lr_share: float = 1.0
    weight_decay: float = 0.0
    momentum: float = 0.9
    eps: float = 1e-8
    clip: float | None = None
    schedule: str = "plateau"
    patience: int = 10
    factor: float = 0.5
    every_epochs: int = 2
    warmup_steps: int = 0
    hold: float = 0.0
    total_steps: int | None = None
    early_stop: int | None = None
    keep: str = "best"
    ema: float = 0.0
    scheduler: dict[str, Any] = field(default_factory=dict)  # a `_target_`, which replaces `schedule`

    @property
    def stock_schedule(self) -> str | None:
        return None if self.scheduler else self.schedule


@dataclass
class LoggerSettings:
    name: str = "csv"
    project: str | None = None
    entity: str | None = None
    mode: str | None = None
    tags: list[str] = field(default_factory=list)
    images: int = 0
    model: bool = False


@dataclass
class Settings:
    name: str = MISSING
    task: str = MISSING
    out: str | None = None
    init: str | None = None
    compile: bool = False
    cuda_graphs: bool = False
    seed: int = 0
    minutes: float | None = None
    default_epochs: int = 0
    default_steps: int = 0
    objective: str | None = None
    test: bool = True
    decoder: str = "path"
    threads: int | None = None
    checkpoint_minutes: float = 5
    data: DataSettings = field(default_factory=DataSettings)
    cv: Scheme = field(default_factory=Scheme)
    cache: Cache = field(default_factory=Cache)
    optim: OptimSettings = field(default_factory=OptimSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    logger: LoggerSettings = field(default_factory=LoggerSettings)
    model: dict[str, Any] = field(default_factory=dict)
    augment: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)
    #: For each section of `STOCK_ARGUMENTS`, a user's `_target_` and further arguments. In a configuration they
    #: stand among the section's other keys.
    extra: dict[str, Any] = field(default_factory=lambda: {section: {} for section in STOCK_ARGUMENTS})

    @property
    def spec(self) -> TaskSpec:
        return SPECS[self.task]

    @property
    def objective_metric(self) -> str:
        return self.spec.objective_metric(self.objective)

    def read_dataset(self) -> SplitDataset:
        data = self.data
        species = species_list(data.train_species)
        return SplitDataset.read(self.spec, data.root, data, self.cv, self.cache, species, data.train_fraction)

    def has_own(self, section: str) -> bool:
        """Whether a class of the user's replaces the stock one."""
        return "_target_" in self.extra[section]

    def as_config(self) -> dict[str, Any]:
        """Plain values, as config.yaml holds them."""
        config = asdict(self)
        for section, extra in config.pop("extra").items():
            if self.has_own(section):
                for key in STOCK_ARGUMENTS[section]:
                    del config[section][key]
            config[section] |= extra
        return config


@cache
def default_config() -> dict[str, Any]:
    """Every key, with the value that it has unless a YAML file or an override gives another. Do not change it."""
    defaults: Any = OmegaConf.to_container(OmegaConf.structured(Settings))
    del defaults["extra"]
    return defaults
