//! What Flink runs and enrichd does not, each by name and with the way out.

use super::cursor::{Parsed, Parser};
use crate::settings::{ConfigError, Span};

pub struct Refusal {
    what: &'static str,
    way_out: &'static str,
}

const fn refusal(what: &'static str, way_out: &'static str) -> Refusal {
    Refusal { what, way_out }
}

const DOWNSTREAM: &str =
    "enrichd keeps no state: write the enriched rows to a table or topic, and do this there";

pub const AGGREGATION: Refusal = refusal("aggregation", DOWNSTREAM);
pub const WINDOW: Refusal = refusal("a window", DOWNSTREAM);
pub const SORTING: Refusal = refusal("sorting or limiting a stream", DOWNSTREAM);
pub const PATTERN: Refusal = refusal("pattern matching across rows", DOWNSTREAM);
pub const DEDUPLICATION: Refusal = refusal(
    "removing duplicates",
    "keep every row (SELECT, UNION ALL), and let the sink's PRIMARY KEY merge them",
);
pub const STREAM_COMPARISON: Refusal = refusal(
    "comparing two streams",
    "use a lookup join, or keep this job on Flink",
);
pub const SUBQUERY: Refusal = refusal(
    "a subquery in an expression",
    "use a lookup join: LEFT JOIN … FOR SYSTEM_TIME AS OF …, then test its key for NULL",
);
pub const JOIN_SIDE: Refusal = refusal(
    "keeping a lookup table's unmatched rows",
    "put the stream first, and use JOIN or LEFT JOIN for the lookup table",
);
pub const NATURAL_JOIN: Refusal = refusal(
    "a join on whichever names agree",
    "name the key with ON or USING",
);
pub const JAVA: Refusal = refusal(
    "a Java function",
    "use the built-in functions, and CROSS JOIN UNNEST(array) to make several rows of one",
);
pub const CATALOG: Refusal = refusal(
    "a catalog or database",
    "declare each table in the script with CREATE TABLE, and use its plain name",
);
pub const CONSTANT_ROWS: Refusal = refusal(
    "a query without a source table",
    "select FROM a Kafka table; `enrichd try` feeds it from a file",
);
pub const REWRITING: Refusal = refusal(
    "changing stored rows",
    "use INSERT INTO; a sink with a PRIMARY KEY upserts",
);
pub const ALTERATION: Refusal = refusal(
    "altering a declaration",
    "change the CREATE statement itself",
);
pub const LAYOUT: Refusal = refusal(
    "a partitioned table",
    "remove the clause; the sink decides where a row is stored",
);
pub const OLD_DIALECT: Refusal = refusal(
    "flinkStreamSQL's dialect",
    "remove the clause, and join the table with FOR SYSTEM_TIME AS OF",
);
pub const UNIQUE: Refusal = refusal("a unique constraint", "use PRIMARY KEY (…) NOT ENFORCED");
pub const EXPLAIN: Refusal = refusal(
    "explaining a statement",
    "remove the word; `enrichd check` shows the plan",
);
pub const SAMPLING: Refusal = refusal("sampling", "use WHERE RAND() < fraction");
pub const ORDINALITY: Refusal = refusal(
    "numbering an array's elements",
    "Flink 1.20 has none either; remove the clause",
);

impl Refusal {
    /// `spelling` is how the script asked for it.
    pub fn of(&self, spelling: &str, span: Span) -> ConfigError {
        ConfigError::new(format!("{} ({spelling}) is not supported", self.what))
            .help(self.way_out)
            .at(span)
    }
}

impl Parser {
    /// Fails if one of `phrases` comes next.
    pub fn refuse(&mut self, phrases: &[&'static str], refusal: &Refusal) -> Parsed<()> {
        let start = self.here();
        self.eat_any(phrases)
            .map_or(Ok(()), |phrase| Err(refusal.of(phrase, self.since(&start))))
    }
}
