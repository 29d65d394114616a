//! The stated limits. `docs/operations.md` says what happens past each.

/// Watched columns in one model.
pub const COLUMNS: usize = 5000;
/// Numbers in a vector column.
pub const VECTOR_WIDTH: usize = 8192;
/// Classes of a classifier.
pub const CLASSES: usize = 1000;
/// Categories of a column that are counted one by one. The others count together as rare.
pub const CATEGORIES: usize = 256;
/// Rare categories of a column that are remembered, so as not to call them unseen.
pub const RARE_CATEGORIES: usize = 50_000;
/// Bytes of a category, version or id. Longer text is cut.
pub const TEXT_BYTES: usize = 256;
/// Bytes of a dotted path in Avro, Protobuf, Arrow or Parquet, below which no field is looked for.
pub const PATH_BYTES: usize = 1024;
/// Columns whose relationships are watched together.
pub const GROUP_COLUMNS: usize = 64;
/// Segments of one model.
pub const SEGMENTS: usize = 1000;
/// Versions of one model that are watched at a time.
pub const VERSIONS: usize = 32;
/// Windows of one model.
pub const WINDOWS: usize = 8;
/// Panes in the longest window.
pub const PANES_PER_WINDOW: i64 = 10_080;
/// Bytes of one event.
pub const EVENT_BYTES: usize = 8 << 20;
/// Fewer rows than this say nothing about a distribution.
pub const FEWEST_REFERENCE_ROWS: usize = 20;
/// Rows and values of a reference that a profile is built from. A larger reference is sampled evenly.
pub const REFERENCE_ROWS: usize = 2_000_000;
pub const REFERENCE_VALUES: usize = 64_000_000;
/// Checks in a row with empty windows, after which time skips to the next event.
pub const EMPTY_CHECKS: u32 = 10_000;
/// Classes of a classifier whose quality is watched.
pub const GRADED_CLASSES: usize = 100;
/// Leading items of a ranking that are judged, and relevant items of its label that count.
pub const TOP_K: usize = 1000;
pub const RELEVANT_ITEMS: usize = 1000;
/// Panes of one version that wait for their check, in `run`.
pub const OPEN_PANES: usize = 20_000;
/// Bytes that the windows of one version may come to, by the size of its summaries.
pub const WINDOW_BYTES: usize = 8 << 30;
/// Series of figures that one replica exports.
pub const METRIC_SERIES: usize = 100_000;
/// Items that one check sends to the review queue, and items of one model that can still get a verdict.
pub const REVIEW_PER_CHECK: usize = 200;
pub const REVIEW_ITEMS: usize = 20_000;
/// Numbers and texts that an item of the review queue holds.
pub const REVIEW_VALUES: usize = 2000;
/// Bytes of a rejected message that its dead letter holds.
pub const DEAD_LETTER_BYTES: usize = 256 << 10;
