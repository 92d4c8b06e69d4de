"""The one place that maps `--arch` to a matcher."""

from pathlib import Path

from opt_prep.training.data.splits import SplitPlan
from opt_prep.training.hierarchical.matcher import HierarchicalMatcher
from opt_prep.training.matcher import Matcher
from opt_prep.training.train_options import TrainOptions
from opt_prep.training.transformer.matcher import TransformerMatcher


def create_matcher(options: TrainOptions, plan: SplitPlan, cache_dir: Path | None) -> Matcher:
    if options.hierarchical:
        return HierarchicalMatcher.create(options, plan, cache_dir)
    return TransformerMatcher.create(options, plan.classes)


def load_matcher(folder: Path, options: TrainOptions, class_count: int) -> Matcher:
    if options.hierarchical:
        return HierarchicalMatcher.load(folder, options, class_count)
    return TransformerMatcher.load(folder)
