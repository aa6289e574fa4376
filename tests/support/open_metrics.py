"""Parses a JSON list of OpenMetrics scrapes strictly, and prints the samples of each as JSON."""

import json
import sys

from prometheus_client.openmetrics.parser import text_string_to_metric_families


def samples(scrape):
    for family in text_string_to_metric_families(scrape):
        for sample in family.samples:
            yield {
                "name": sample.name,
                "type": family.type,
                "labels": sample.labels,
                "value": repr(float(sample.value)),
                "trace_id": sample.exemplar and sample.exemplar.labels["trace_id"],
            }


json.dump([list(samples(scrape)) for scrape in json.load(sys.stdin.buffer)], sys.stdout)
