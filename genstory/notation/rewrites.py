"""Every rewrite of a book's notation, in the order in which they run."""

from collections.abc import Callable

from genstory.notation.classes.components import with_hidden_classes
from genstory.notation.classes.counts import with_whole_counts
from genstory.notation.classes.letters import with_class_counts, with_class_letters
from genstory.notation.classes.logits import with_baselines
from genstory.notation.classes.ordinal import with_differences, with_indexed_cuts
from genstory.notation.conventions.arguments import with_usual_arguments
from genstory.notation.conventions.bugs import from_bugs
from genstory.notation.conventions.moments import without_moments
from genstory.notation.conventions.spreads import with_one_convention
from genstory.notation.densities.extents import with_extents
from genstory.notation.densities.formulas import with_families
from genstory.notation.densities.pieces import with_noise_moved, with_zeros_apart, without_integrals
from genstory.notation.draft import Draft
from genstory.notation.indexes.digits import counted_digits
from genstory.notation.indexes.groups import with_group_cases
from genstory.notation.indexes.homonyms import told_apart
from genstory.notation.indexes.margins import with_margins
from genstory.notation.indexes.nuisances import with_nuisances
from genstory.notation.indexes.pins import with_pinned_rows
from genstory.notation.indexes.plates import without_plates
from genstory.notation.indexes.ranges import with_ranges
from genstory.notation.indexes.rows import with_rows
from genstory.notation.indexes.subscripts import with_indexes
from genstory.notation.indexes.superscripts import raised_labels, raised_rows
from genstory.notation.indexes.units import with_units
from genstory.notation.joint.densities import as_factors
from genstory.notation.joint.errors import with_joint_errors
from genstory.notation.joint.factors import (
    with_factors,
    with_sized_layers,
    with_sized_matrices,
    with_sized_vectors,
    with_stated_shapes,
)
from genstory.notation.joint.links import with_named_links
from genstory.notation.joint.matrices import as_one_draw, with_whole_matrices
from genstory.notation.joint.processes import with_kernels
from genstory.notation.joint.quadratic import as_normal_vectors
from genstory.notation.joint.switches import as_tossed, with_own_noises
from genstory.notation.joint.systems import solved_for_outcomes
from genstory.notation.laws.bars import without_bars
from genstory.notation.laws.cases import without_cases
from genstory.notation.laws.chains import without_chains
from genstory.notation.laws.conditions import with_conditions_apart
from genstory.notation.laws.covariances import with_covariances
from genstory.notation.laws.families import plain_families
from genstory.notation.laws.folds import without_folds
from genstory.notation.laws.mixtures import as_mixtures
from genstory.notation.laws.offsets import without_offsets
from genstory.notation.laws.probabilities import as_draws
from genstory.notation.laws.restatements import without_restatements
from genstory.notation.noise.equations import without_noise
from genstory.notation.noise.thresholds import without_thresholds
from genstory.notation.noise.utilities import without_utilities
from genstory.notation.survival.censoring import with_censored_times, without_likelihoods
from genstory.notation.symbols.ellipses import written_out
from genstory.notation.symbols.functions import inlined
from genstory.notation.symbols.glosses import without_glosses
from genstory.notation.symbols.glued import taken_apart
from genstory.notation.symbols.letters import with_free_t, with_settled_pi
from genstory.notation.symbols.phi import with_normal_densities
from genstory.notation.symbols.products import with_operators
from genstory.notation.symbols.sets import with_shapes, without_sets
from genstory.notation.symbols.signs import plain_signs
from genstory.notation.symbols.spelling import one_spelling
from genstory.notation.symbols.transposes import with_transposes
from genstory.notation.symbols.undefined import without_undefined_functions
from genstory.notation.time.calls import as_subscripts
from genstory.notation.time.counters import with_row_numbers
from genstory.notation.time.innovations import with_free_starts
from genstory.notation.time.operators import without_operators
from genstory.notation.time.serial import as_autoregression, with_serial_errors
from genstory.notation.time.shocks import with_present_shocks
from genstory.notation.time.starts import with_usual_starts
from genstory.notation.time.stretches import with_stretches

REWRITES: tuple[Callable[[Draft], Draft], ...] = (
    one_spelling,
    without_glosses,
    from_bugs,
    with_transposes,
    raised_rows,
    with_stated_shapes,
    as_subscripts,
    without_likelihoods,
    with_serial_errors,
    without_restatements,
    with_class_letters,
    taken_apart,
    one_spelling,  # of the parts too
    with_normal_densities,
    with_whole_matrices,
    with_kernels,
    without_moments,
    without_chains,
    written_out,
    without_operators,
    as_normal_vectors,
    with_hidden_classes,
    as_factors,
    inlined,
    without_integrals,
    with_baselines,
    with_differences,
    with_zeros_apart,
    as_draws,
    with_usual_arguments,
    plain_families,
    raised_labels,
    with_stretches,
    with_group_cases,
    with_indexes,
    with_pinned_rows,
    with_margins,
    with_units,
    with_row_numbers,
    with_nuisances,
    without_plates,
    told_apart,
    plain_signs,
    without_bars,
    with_rows,
    counted_digits,
    with_ranges,
    with_shapes,
    with_extents,
    with_factors,
    without_undefined_functions,
    with_operators,
    with_sized_vectors,
    with_sized_layers,
    with_sized_matrices,
    with_settled_pi,
    with_free_t,
    with_noise_moved,
    with_families,
    with_conditions_apart,
    with_one_convention,
    solved_for_outcomes,
    with_named_links,
    with_joint_errors,
    with_indexed_cuts,
    with_own_noises,
    without_cases,
    as_tossed,
    as_mixtures,
    without_offsets,
    without_folds,
    without_utilities,
    without_thresholds,
    with_present_shocks,
    without_noise,
    as_autoregression,
    with_censored_times,
    with_free_starts,
    with_usual_starts,
    with_covariances,
    without_sets,
    with_class_counts,
    with_whole_counts,
    as_one_draw,
)
