//! Typed expressions over a row. Functions are resolved and their patterns compiled once, when the job is read.

mod call;
mod cast;
mod functions;
mod map_order;
mod order;
mod pattern;
#[cfg(test)]
mod tests;
mod typing;

use std::fmt;
use std::sync::Arc;

pub use cast::{Conversion, convert, write_as_text};

pub use functions::{check_arity, check_call};
pub use map_order::in_flink_order;
pub use typing::common_type;

use crate::settings::ConfigError;
use crate::value::{Arena, Cell, RecordError, Type, Zone};

#[derive(Clone, Debug)]
pub struct Expr {
    pub ty: Type,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub enum Node {
    /// A position in the input row.
    Column(usize),
    Literal(Cell, Arc<Arena>),
    Call(Function, Vec<Expr>),
}

/// Computes a call from its argument expressions, so it may leave some unevaluated.
type Body = dyn Fn(&[Expr], &[Cell], &mut Arena) -> Result<Cell, RecordError> + Send + Sync;

#[derive(Clone)]
pub struct Function {
    pub name: &'static str,
    /// Gives another answer each time, as UUID() and NOW() do: never folded, and never evaluated twice for one value.
    pub volatile: bool,
    body: Arc<Body>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// What a call's meaning depends on besides its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub zone: Zone,
}

impl Expr {
    pub fn column(position: usize, ty: Type) -> Self {
        Self {
            ty,
            node: Node::Column(position),
        }
    }

    /// A literal whose cell needs no arena.
    pub fn literal(cell: Cell, ty: Type) -> Self {
        Self {
            ty,
            node: Node::Literal(cell, Arc::default()),
        }
    }

    /// A text literal, which Flink types as CHAR of its length.
    pub fn text(text: &str) -> Self {
        let mut arena = Arena::default();
        let cell = arena.add_text(text);
        Self {
            ty: Type::Char(text.chars().count() as u32),
            node: Node::Literal(cell, Arc::new(arena)),
        }
    }

    /// A call, or its value if the arguments are constant. One that fails stays a call, since its arm may never run.
    fn computed(
        name: &'static str,
        ty: Type,
        args: Vec<Self>,
        body: impl Fn(&[Self], &[Cell], &mut Arena) -> Result<Cell, RecordError> + Send + Sync + 'static,
    ) -> Self {
        let mut scratch = Arena::default();
        if args.iter().all(|arg| arg.constant().is_some())
            && let Ok(cell) = body(&args, &[], &mut scratch)
        {
            let mut home = Arena::default();
            return Self {
                ty,
                node: Node::Literal(home.import(cell, &scratch), Arc::new(home)),
            };
        }
        Self {
            ty,
            node: Node::Call(
                Function {
                    name,
                    volatile: false,
                    body: Arc::new(body),
                },
                args,
            ),
        }
    }

    fn constant(&self) -> Option<(Cell, &Arena)> {
        match &self.node {
            Node::Literal(cell, home) => Some((*cell, home)),
            _ => None,
        }
    }

    /// The arguments, if this is a call of the function `name`.
    fn args_of(&self, name: &str) -> Option<&[Self]> {
        match &self.node {
            Node::Call(function, args) if function.name == name => Some(args),
            _ => None,
        }
    }

    pub fn constant_text(&self) -> Option<&str> {
        match self.constant()? {
            (Cell::Text(span), home) => Some(home.text(span)),
            _ => None,
        }
    }

    fn constant_integer(&self) -> Option<i64> {
        match self.constant()? {
            (Cell::Int(value), _) => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn eval(&self, row: &[Cell], arena: &mut Arena) -> Result<Cell, RecordError> {
        match &self.node {
            Node::Column(position) => Ok(row[*position]),
            Node::Literal(cell, home) => Ok(arena.import(*cell, home)),
            Node::Call(function, args) => (function.body)(args, row, arena),
        }
    }

    /// Whether a condition is TRUE, and neither FALSE nor NULL.
    #[inline]
    pub fn holds(&self, row: &[Cell], arena: &mut Arena) -> Result<bool, RecordError> {
        Ok(matches!(self.eval(row, arena)?, Cell::Bool(true)))
    }

    /// Whether the expression reads a position for which `test` is true.
    pub fn reads(&self, test: &impl Fn(usize) -> bool) -> bool {
        match &self.node {
            Node::Column(position) => test(*position),
            Node::Literal(..) => false,
            Node::Call(_, args) => args.iter().any(|arg| arg.reads(test)),
        }
    }
}

/// Resolves an operator or function, checks and coerces its arguments, and folds it if they are constant.
///
/// `name` is in capitals. Special syntax arrives as a plain call, with each keyword as a text literal in capitals:
///
/// | SQL | name, arguments |
/// |---|---|
/// | `a + b`, `-a`, `a <> b`, `a \|\| b`, … | `+ - * / % = <> < <= > >= \|\|`; `-` and `+` also with one argument |
/// | logic | `AND`, `OR` (two or more arguments), `NOT`. Every other negated form is `NOT` of the plain one |
/// | tests | `IS NULL`, `IS TRUE`, `IS FALSE`, `IS DISTINCT FROM`; `IS JSON` (a, `VALUE`/`SCALAR`/`ARRAY`/`OBJECT`) |
/// | `a IN (b, c)`, `BETWEEN` | `IN` (a, b, c); `BETWEEN` and `BETWEEN SYMMETRIC` (a, low, high) |
/// | `LIKE`, `SIMILAR TO` | the same (text, pattern, \[escape\]) |
/// | `CASE` | `CASE` (when, then, …, else), always in the searched form and with an else |
/// | `a[i]`, constructors | `ITEM` (a, i); `ARRAY`, `MAP`, `ROW` |
/// | `TRIM` | `TRIM` (`BOTH`/`LEADING`/`TRAILING`, characters, text) |
/// | `SUBSTRING`, `POSITION`, `OVERLAY` | the operands in their written order |
/// | `EXTRACT`, `TIMESTAMPADD`, `TIMESTAMPDIFF` | (unit, operands…) |
/// | `FLOOR(t TO unit)`, `CEIL` | (t, unit) |
/// | `(a, b) OVERLAPS (c, d)`, `CURRENT_DATE`, … | `OVERLAPS` (a, b, c, d); no arguments |
/// | `JSON_EXISTS` | (json, path, `TRUE`/`FALSE`/`UNKNOWN`/`ERROR` on error) |
/// | `JSON_VALUE` | (json, path, a NULL of the returned type, `NULL`/`ERROR`/`DEFAULT` on empty, its default or NULL, the same two on error) |
/// | `JSON_QUERY` | (json, path, a NULL of the returned type, `WITHOUT`/`CONDITIONAL`/`UNCONDITIONAL`, `NULL`/`ERROR`/`EMPTY ARRAY`/`EMPTY OBJECT` on empty, the same on error) |
/// | `JSON_OBJECT`, `JSON_ARRAY` | (`NULL`/`ABSENT` on null, then keys and values in turn, or the elements) |
pub fn call(name: &str, args: Vec<Expr>, context: &Context) -> Result<Expr, ConfigError> {
    functions::resolve(name, args, context)
}

/// The field at `index` of a ROW.
pub fn field(row: Expr, index: usize) -> Expr {
    let ty = match &row.ty {
        Type::Row(fields) => fields
            .get(index)
            .map_or(Type::Null, |field| field.ty.clone()),
        _ => Type::Null,
    };
    Expr::computed("FIELD", ty, vec![row], move |args, row, arena| {
        Ok(match args[0].eval(row, arena)? {
            Cell::List(fields) => arena.list(fields).get(index).copied().unwrap_or_default(),
            _ => Cell::Null,
        })
    })
}
