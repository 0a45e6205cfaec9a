"""Prometheus metrics. No label holds anything that a caller wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter("sealmark_responses", "By status", ["status"], registry=registry)
        self.verdicts = Counter("sealmark_verdicts", "By verdict", ["verdict"], registry=registry)
        self.queued = Gauge(
            "sealmark_queued", "Images accepted, not yet answered", registry=registry
        )
        self.seconds = Histogram(
            "sealmark_verify_seconds",
            "From the end of an upload to its verdict",
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
            registry=registry,
        )
        self.batches = Histogram(
            "sealmark_batch_size", "Images a batch", buckets=(1, 2, 4, 8, 16, 32), registry=registry
        )
