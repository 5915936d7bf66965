//! A script as it was written, with names still unresolved.

use std::sync::Arc;

use crate::expr::{Conversion, Expr};
use crate::schema::Column;
use crate::settings::{ConfigError, Setting, Span};
use crate::sql::limits;
use crate::value::Type;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub enum Statement {
    CreateTable(CreateHeader, Box<TableDefinition>),
    CreateView(CreateHeader, Vec<Name>, Query),
    Drop { name: Name, if_exists: bool },
    Insert(Insert),
    Select(Query),
}

#[derive(Debug)]
pub struct CreateHeader {
    pub name: Name,
    pub temporary: bool,
    pub if_not_exists: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<Name>,
    pub watermark: Option<Name>,
    pub options: Vec<Setting>,
}

#[derive(Debug, Default)]
pub struct TableDefinition {
    pub schema: Schema,
    pub comment: Option<String>,
    pub like: Option<Like>,
    /// `CREATE TABLE … AS query`.
    pub query: Option<Query>,
}

#[derive(Clone, Debug)]
pub enum ColumnDefinition {
    Stored { column: Column, is_virtual: bool },
    Computed(Name, Expression),
}

impl ColumnDefinition {
    pub fn name(&self) -> &str {
        match self {
            Self::Stored { column, .. } => &column.name,
            Self::Computed(name, _) => &name.text,
        }
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Stored { column, .. } => column.span.clone(),
            Self::Computed(name, _) => name.span.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Like {
    pub base: Name,
    /// `None` stands for ALL.
    pub rules: Vec<(Merge, Option<Feature>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Including,
    Excluding,
    Overwriting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Constraints,
    Generated,
    Metadata,
    Options,
    Watermarks,
    /// PARTITIONS and DISTRIBUTION, which no table here has.
    Layout,
}

#[derive(Debug)]
pub struct Insert {
    pub table: Name,
    pub options: Vec<Setting>,
    pub columns: Vec<Name>,
    pub query: Query,
}

#[derive(Debug)]
pub struct Query {
    pub with: Vec<(Alias, Query)>,
    /// Joined by UNION ALL.
    pub parts: Vec<QueryPart>,
    /// Its first word.
    pub span: Span,
}

#[derive(Debug)]
pub enum QueryPart {
    Select(Box<Select>),
    Nested(Query),
}

#[derive(Debug)]
pub struct Select {
    pub hints: Vec<Hint>,
    pub items: Vec<Item>,
    pub from: Operand,
    pub joins: Vec<Join>,
    pub filter: Option<Expression>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Hint {
    pub name: Name,
    pub options: Vec<Setting>,
}

#[derive(Debug)]
pub enum Item {
    /// `*`, or `path.*` of a table or a ROW.
    All(Vec<Name>),
    One(Expression, Option<Name>),
}

#[derive(Debug)]
pub struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

/// What stands after FROM or JOIN.
#[derive(Debug)]
pub struct Operand {
    pub rows: Rows,
    pub alias: Option<Alias>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Rows {
    Named {
        name: Name,
        options: Vec<Setting>,
        as_of: Option<Expression>,
    },
    Query(Query),
    Unnest(Expression),
}

#[derive(Debug)]
pub struct Join {
    pub operand: Operand,
    pub outer: bool,
    pub on: Option<Expression>,
    pub using: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub form: Arc<ExpressionKind>,
    pub span: Span,
    depth: usize,
}

#[derive(Debug)]
pub enum ExpressionKind {
    Literal(Expr),
    /// A column, perhaps after its table and before fields of a ROW.
    Path(Vec<Name>),
    /// In the spelling of [`crate::expr::call`].
    Call(String, Vec<Expression>),
    Cast(Expression, Type, Conversion),
    Field(Expression, Name),
}

impl Expression {
    pub fn new(form: ExpressionKind, span: Span) -> Result<Self, ConfigError> {
        let depth = 1 + match &form {
            ExpressionKind::Literal(_) => 0,
            ExpressionKind::Path(names) => names.len(),
            ExpressionKind::Call(_, args) => args.iter().map(|arg| arg.depth).max().unwrap_or(0),
            ExpressionKind::Cast(inner, ..) | ExpressionKind::Field(inner, _) => inner.depth,
        };
        if depth > limits::EXPRESSION_DEPTH {
            let message = format!(
                "this expression is more than {} operators deep",
                limits::EXPRESSION_DEPTH
            );
            return Err(ConfigError::new(message)
                .help("compute a part of it in a view")
                .at(span));
        }
        Ok(Self {
            form: Arc::new(form),
            span,
            depth,
        })
    }

    /// The arguments, if this is a call of `name`.
    pub fn call_of(&self, name: &str) -> Option<&[Self]> {
        match &*self.form {
            ExpressionKind::Call(called, args) if called == name => Some(args),
            _ => None,
        }
    }

    /// The conditions that AND joins.
    pub fn conjuncts(&self) -> Vec<&Self> {
        self.call_of("AND").map_or_else(
            || vec![self],
            |args| args.iter().flat_map(Self::conjuncts).collect(),
        )
    }
}
