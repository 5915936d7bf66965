//! The largest script that is read. Past any of these it is refused, so none can exhaust the stack or the memory.

pub const SCRIPT_BYTES: usize = 4 << 20;
/// Parentheses, calls, subqueries and types inside one another.
pub const NESTING: usize = 200;
/// Operators applied to one another's results, as in `a + b + c`. Lists and chains of AND or OR count once.
pub const EXPRESSION_DEPTH: usize = 1_000;
/// In a table, a query or a ROW.
pub const COLUMNS: usize = 4_096;
/// Tables and views, and the named queries in reach of one query.
pub const DECLARATIONS: usize = 2_000;
/// Ways from a source to a sink.
pub const BRANCHES: usize = 1_000;
/// Values and operators in the whole job, with every view written out where it is used.
pub const NODES: usize = 2_000_000;
/// Values and operators in one expression of a pipeline's transform.
pub const TRANSFORM_NODES: usize = 50_000;

/// Enough for the recursion that the limits above allow, whatever thread the caller is on.
pub const STACK_BYTES: usize = 64 << 20;
