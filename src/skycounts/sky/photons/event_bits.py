"""The event classes and event types of Pass 8, by name and by bit mask."""

from collections.abc import Iterable

from skycounts.core.errors import InputError, unknown

CLASSES = {
    "TRANSIENT100E": 2,
    "TRANSIENT100": 4,
    "TRANSIENT020E": 8,
    "TRANSIENT020": 16,
    "TRANSIENT010E": 32,
    "TRANSIENT010": 64,
    "SOURCE": 128,
    "CLEAN": 256,
    "ULTRACLEAN": 512,
    "ULTRACLEANVETO": 1024,
    "SOURCEVETO": 2048,
    "TRANSIENT100S": 32768,
    "TRANSIENT015S": 65536,
}
TYPES = {
    name: 1 << bit
    for bit, name in enumerate(
        ["FRONT", "BACK", *(f"{kind}{n}" for kind in ("PSF", "EDISP") for n in range(4))]
    )
}
# Every event has exactly one bit in each partition. The names are those of CALDB's files.
PARTITIONS = {"FB": 0b11, "PSF": 0b1111 << 2, "EDISP": 0b1111 << 6}
ALL_TYPES = PARTITIONS["FB"]

# The classes that lie wholly inside each class, from CALDB's valid_evclass_selections.txt.
_SUBCLASSES = {
    1: 4095, 2: 4094, 4: 4052, 8: 4088, 16: 4048, 32: 4064, 64: 4032,
    128: 3968, 256: 1792, 512: 1536, 32768: 98304,
}  # fmt: skip

TypesLike = int | str | Iterable[int | str]


def class_mask(event_class: int | str) -> int:
    """The mask of one class, given by name or by mask."""
    text = str(event_class).strip().upper()
    for name, mask in CLASSES.items():
        if text in (name, str(mask)):
            return mask
    raise unknown("event class", event_class, CLASSES)


def class_name(mask: int) -> str:
    return next((name for name in CLASSES if CLASSES[name] == mask), f"class {mask}")


def class_holds(wide: int, narrow: int) -> bool:
    """Whether every event of the class `narrow` also passes the mask `wide`."""
    return any(narrow & _SUBCLASSES.get(bit, bit) for bit in bits_of(wide))


def type_mask(event_types: TypesLike) -> int:
    """The mask of types of one partition, given by names or masks."""
    mask = 0
    for item in [event_types] if isinstance(event_types, int | str) else event_types:
        text = str(item).strip().upper()
        if not (text.isdecimal() or text in TYPES):
            raise unknown("event type", item, TYPES)
        mask |= TYPES.get(text) or int(text)
    partition_of(mask)
    return mask


def type_names(mask: int) -> list[str]:
    return [name for name, bit in TYPES.items() if mask & bit]


def type_label(mask: int | None) -> str:
    return "+".join(type_names(mask)) if mask else "all types"


def type_cut(mask: int | None) -> int | None:
    """`mask`, or None if every event passes it."""
    return None if mask in PARTITIONS.values() else mask


def partition_of(mask: int) -> str:
    for name, whole in PARTITIONS.items():
        if mask > 0 and not mask & ~whole:
            return name
    raise InputError(
        f"the event types {mask} are not of one partition. Choose among FRONT and BACK, "
        "or PSF0 to PSF3, or EDISP0 to EDISP3."
    )


def bits_of(mask: int) -> list[int]:
    return [1 << bit for bit in range(mask.bit_length()) if mask >> bit & 1]
