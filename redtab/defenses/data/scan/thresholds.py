"""Every threshold that decides what the scan reports. Evidence is in nats.

All were set by experiment, so after a change run the benchmarks `poison_clean`, `poison_exact` and
`poison_stealthy`. Limits on time and memory, the shape of the beam search and the settings of the
boosted models stay beside their code. A *carrier* is a row that meets a rule and has its label.
"""

# Which rules are considered
ALPHA = 0.05  # the largest p-value reported
FEWEST_ROWS = 5  # carriers
FEWEST_DISTINCT = 20  # rows in a table that is scanned at all
LARGEST_SHARE = 0.25  # a rule that more rows meet describes the table
MOST_OVERLAP = 0.2  # of a rule's rows, with those already reported
LARGE_CLASS = 0.4  # the share from which a class may be the one that resampling left alone

# Refining a rule
WORTH_ADDING = 7.0  # what a condition must add to the label evidence
SHARED = 9.0  # or how unlikely it must be that so many carriers meet it by chance
RANGE_PENALTY = 4.0  # a range has more ways to fit, so it needs this much more
FEWEST_SHARING = 0.3  # of the carriers, for a shared condition
WIDEST_SHARED_RANGE = 0.3  # as a share of a class
INNOCENT_GAIN = 0.3  # rows cut off are innocent below this share of a kept row's evidence
MOST_EVIDENCE_CUT = 4.0  # otherwise a condition may cut off this much, if it is rare by nature:
RARE_CONDITION = 0.1  # held by this share of a class,
RARE_IF_NEARLY_SHARED, NEARLY_SHARED = 0.3, 0.92  # or by this, if so many carriers meet it
GAIN_OFFSET = 0.2  # of a typical row's evidence, charged to each row so that a rule stays put
CORE_SLACK = 1.1  # a condition is not in the core if the rows grow no more without it
USUAL_TRAIT = 0.7  # a condition is dropped if more of the carriers' neighbours meet it
MOST_GROWTH = 4  # how many times more rows a rule may take once it has passed
MOST_LOSS = 0.02  # and the share of its evidence that it may lose
WIDENED_PURITY = 0.8  # of the rows of a rule that drops a condition, the share with its label
WIDENED_EVIDENCE = 0.2  # what each added row must bring, as a share of what the others do

# Testing the labels
ODDS_CUTS = (0.002, 0.05, 0.2)  # how far a backdoor might cut the odds of the other label
ODDS_CUT_WEIGHTS = (0.7, 0.2, 0.1)  # the prior weight of each
SUREST = 0.98  # no single row counts for more, however sure a model is
RANGE_NATS = 3.0  # the search penalty for each range
OPTIMISM = 1.5  # by this factor the search's models may understate the surprise
REDUCED_PENALTY = 4  # times (1 + rivals) ** 2: the penalty's odds for scattered, unnatural rows
MOST_FOR_RESEMBLANCE = 6.0  # what foreign rows may take off the penalty besides

# Marks of stamping
MARK = 3.0  # what a mark needs: odds of 20 to 1
FEWEST_TWINS = 0.5  # of the carriers, for them to be copies
BYSTANDERS = 0.1  # of the carriers, which may be honest
NATIVE = -0.3  # per carrier: below this resemblance, only unnatural values keep a rule
SOMEWHAT_FOREIGN = 0.1  # per carrier
TYPICALLY_FOREIGN = 0.6  # as a share of the resemblance of the other label's own rows
FOREIGN_IN_RANGE = 0.55  # per carrier, if the rule needs a range
# Cohesion is the share of the carriers' nearest neighbours that are carriers too.
APART = 0.05  # the cohesion of scattered rows, beyond what their number explains
LOOSE = 0.15  # the cohesion of rows that are no cluster
CLUSTER = (0.5, 0.7)  # the bounds of the cohesion from which they are one
SCATTERED_SPREAD = 0.8  # their distances, as a share of those within a class
LONGEST_FOR_A_FAMILY = 5  # rows that share more conditions are a cluster, unless scattered
NATURAL_LIFT = 2  # how many times more often than chance values meet by nature
WATERMARK_LIFT = 15  # and how many times more often those of a watermark do
WATERMARK_SLACK = 1.5  # how many times more rows its exact values may take than the whole rule
NEARBY_VALUES = 10  # on each side, with which one amount is compared
DOUBT = 5  # imagined rows that keep a rate from resting on one or two real ones
# A rival is another combination of values in the same columns that stands out nearly as much.
MOST_RIVALS = 4  # beyond this, the columns are tied by nature
RIVAL_SIZE, RIVAL_LIFT = 3, 0.6  # a rival has a third of the rows, and the lift to this power

# Fill values
SMALLEST_GROUP = 0.01  # the share of rows in a group with its own fill value or missing values
SMALLEST_BAND = 0.1  # the same, for a group that is cut from a column of amounts
FEW_LEVELS = 12  # a column of numbers with no more values names groups
MOST_LIFT_BESIDE_FILL = 3.0  # of the other conditions, among rows with the fill values
INDICATOR = 0.95  # of a flag's rows, the share that meet the condition that it indicates
NEAR_MODE = 0.8  # a value's count, as a share of the mode's
FEWEST_CAPPED = 0.004  # the share of rows at a cap
SELDOM_REPEATED = 0.25  # distinct values per row, in a column whose amounts seldom repeat

# Interpolated rows
REPEATED_VALUES = 0.8  # a class with fewer rows whose value repeats may have invented values,
NO_INVENTED_VALUES = 0.98  # if the other class has this many
REAL_VALUES = 0.5  # a large class with under this share of a column's values has the real ones

# Watermarks of invalid values
MOST_STRAY_VALUES, MOST_STRAY_ROWS = 5, 0.03  # with more decimals than the rest of a column
MOST_VOTES = 20  # the say that one value has in its column's precision, however many rows hold it
LARGEST_COUNT = 100  # a column of whole numbers within this holds counts or codes, not amounts
RARE_VALUE = 0.01  # another value that the carriers share joins the rule, if no more rows hold it
