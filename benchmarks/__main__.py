import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    accuracy,
    combining,
    coverage,
    fits,
    forecasts,
    history,
    large_bodies,
    pipelines,
    purchases,
    record,
    retraining,
    score_log,
    serving,
    starting,
    sweep,
    syncs,
    uplift,
    wide,
    wide_lists,
)

BENCHMARKS = {
    "logit": fits.logit,
    "probit": fits.probit,
    "categories": fits.categories,
    "empa": fits.empa,
    "purchases": purchases.fit,
    "choice": purchases.choose_and_fit,
    "orders": purchases.train_and_value,
    "clv": purchases.ranges,
    "train": pipelines.train,
    "file": pipelines.score_file,
    "upload": pipelines.upload_wide,
    "scale": pipelines.scale,
    "combine": combining.combine,
    "history": history.rewind,
    "score-raw": history.score_raw,
    "sync": syncs.run,
    "forecast": forecasts.speed,
    "wide": wide.wide,
    "wide-lists": wide_lists.evaluate_and_plan,
    "start": starting.start,
    "sweep": sweep.sweep,
    "lead": serving.one_lead,
    "latency": serving.latency_in_training,
    "bodies": large_bodies.latency_beside_large_bodies,
    "logged": score_log.single_scores,
    "record": score_log.long_record,
    "alarms": record.alarms,
    "accuracy": accuracy.accuracy,
    "profit": accuracy.profit,
    "uplift": uplift.uplift,
    "retraining": retraining.promotions,
    "intervals": coverage.intervals,
    "pairs": coverage.intervals_with_weak_pairs,
    "pipelines": forecasts.ranges,
    "tests": coverage.intervals_of_tests,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Run benchmarks on a machine that is otherwise idle."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    for name in parser.parse_args().names or BENCHMARKS:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is called {name}")
        print(f"\n== {name}: {BENCHMARKS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="leadlift-bench-") as folder:
            BENCHMARKS[name](Path(folder))
