"""What `edgekiln run` is told of each sample."""

from dataclasses import field

from toolchain.records.codec import Json, Record


class ShownSample(Record, kw_only=True):
    """What a variant and the float model make of one sample."""

    title: str
    about: Json  # the keys that name it in JSON
    answers: list[Json]
    float_answers: list[Json]
    lines: list[str]  # the variant's answers in words
    float_lines: list[str] = field(default_factory=list)  # the float model's, where no picture shows them
    picture: str | None = None  # of both models' answers, under pictures/
    output: str | None = None  # the variant's own, if that is a picture


class ShownSamples(Record, file="private/answers.json"):
    """All the samples. At the top of a result, its file would go to a shared cache."""

    samples: list[ShownSample]
