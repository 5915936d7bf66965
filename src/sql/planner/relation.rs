//! A query's rows, before they have a sink.

use std::ops::Range;
use std::rc::Rc;

use crate::expr::{Expr, Node};
use crate::plan::{RetryOnMiss, Table, Unnest};
use crate::settings::{Setting, Span};
use crate::value::Type;

/// A column beyond either size is computed once instead of substituted, so views on views grow by sums, not products.
const INLINED_WEIGHT: usize = 4_000;
const INLINED_DEPTH: usize = 200;

#[derive(Clone)]
pub struct Relation {
    pub names: Vec<String>,
    /// One for each part of a UNION ALL. There is at least one, and all agree in their types.
    pub arms: Vec<UnionArm>,
}

/// The rows that come from one source. Stages only append to the row, so a position means the same in all of them.
#[derive(Clone)]
pub struct UnionArm {
    /// The first is the scan.
    pub stages: Vec<Stage>,
    pub values: Vec<Value>,
}

#[derive(Clone)]
pub struct Value {
    pub expr: Expr,
    /// It is PROCTIME(), which FOR SYSTEM_TIME AS OF needs.
    pub is_proctime: bool,
}

#[derive(Clone)]
pub struct Stage {
    pub action: Action,
    /// What the action appends.
    pub positions: Range<usize>,
    /// Applied after the action.
    pub filters: Vec<Expr>,
}

#[derive(Clone)]
pub enum Action {
    Scan(TableUse),
    Compute(Expr),
    Unnest(Unnest),
    Lookup(Lookup),
}

#[derive(Clone)]
pub struct Lookup {
    pub table: TableUse,
    /// A column of the table, and the value that it must have.
    pub keys: Vec<(usize, Expr)>,
    pub condition: Option<Expr>,
    pub outer: bool,
    pub retry_on_miss: Option<RetryOnMiss>,
    pub scans_once: bool,
    pub span: Span,
}

/// A declared table, with the settings of an OPTIONS hint.
#[derive(Clone)]
pub struct TableUse {
    pub table: Rc<Table>,
    pub hint: Vec<Setting>,
}

impl PartialEq for TableUse {
    fn eq(&self, other: &Self) -> bool {
        let pair = |setting: &Setting| (setting.key.clone(), setting.value.clone());
        Rc::ptr_eq(&self.table, &other.table)
            && self.hint.iter().map(pair).eq(other.hint.iter().map(pair))
    }
}

impl TableUse {
    pub fn to_table(&self) -> Table {
        Table {
            options: [&self.table.options[..], &self.hint].concat(),
            ..(*self.table).clone()
        }
    }
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Self {
        Self {
            expr,
            is_proctime: false,
        }
    }
}

impl Relation {
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.arms[0].values.iter().map(|value| &value.expr.ty)
    }

    /// What a copy costs.
    pub fn weight(&self) -> usize {
        let stages = self.arms.iter().flat_map(|arm| &arm.stages);
        let values = self
            .arms
            .iter()
            .flat_map(|arm| &arm.values)
            .map(|value| weight(&value.expr));
        stages
            .map(|stage| 1 + stage.positions.len() + stage.exprs().map(weight).sum::<usize>())
            .chain(values)
            .sum()
    }
}

impl UnionArm {
    pub fn new(source: TableUse, values: Vec<Value>) -> Self {
        let positions = 0..source.table.columns.len();
        Self {
            stages: vec![Stage {
                action: Action::Scan(source),
                positions,
                filters: Vec::new(),
            }],
            values,
        }
    }

    pub fn width(&self) -> usize {
        self.stages.last().map_or(0, |stage| stage.positions.end)
    }

    pub fn push(&mut self, action: Action, cells: usize) {
        self.stages.push(Stage {
            action,
            positions: self.width()..self.width() + cells,
            filters: Vec::new(),
        });
    }

    /// Filters as early as the condition's columns allow, as Flink does, so a dropped row is never looked up.
    pub fn filter(&mut self, condition: Expr) {
        let mut last = if is_volatile(&condition) {
            self.width().checked_sub(1)
        } else {
            None
        };
        visit_columns(&condition, &mut |position| last = last.max(Some(position)));
        let stage = self
            .stages
            .partition_point(|stage| last.is_some_and(|last| stage.positions.end <= last));
        self.stages[stage].filters.push(condition);
    }

    /// Makes every value safe to substitute any number of times.
    pub fn settle(&mut self) {
        for index in 0..self.values.len() {
            let expr = &self.values[index].expr;
            let is_large = || weight(expr) > INLINED_WEIGHT || depth(expr) > INLINED_DEPTH;
            if matches!(expr.node, Node::Call(..)) && (is_volatile(expr) || is_large()) {
                let column = Expr::column(self.width(), expr.ty.clone());
                let expr = std::mem::replace(&mut self.values[index].expr, column);
                self.push(Action::Compute(expr), 1);
            }
        }
    }
}

impl Stage {
    /// The action's expressions, then the filters.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let own: Vec<_> = match &self.action {
            Action::Scan(_) => Vec::new(),
            Action::Compute(expr) => vec![expr],
            Action::Unnest(unnest) => [&unnest.collection]
                .into_iter()
                .chain(&unnest.condition)
                .collect(),
            Action::Lookup(lookup) => lookup
                .keys
                .iter()
                .map(|(_, key)| key)
                .chain(&lookup.condition)
                .collect(),
        };
        own.into_iter().chain(&self.filters)
    }
}

fn arguments(expr: &Expr) -> &[Expr] {
    match &expr.node {
        Node::Call(_, args) => args,
        _ => &[],
    }
}

/// The number of nodes, with those of their types.
pub fn weight(expr: &Expr) -> usize {
    type_weight(&expr.ty) + arguments(expr).iter().map(weight).sum::<usize>()
}

pub fn type_weight(ty: &Type) -> usize {
    1 + match ty {
        Type::Array(element) => type_weight(element),
        Type::Map(key, value) => type_weight(key) + type_weight(value),
        Type::Row(fields) => fields.iter().map(|field| type_weight(&field.ty)).sum(),
        _ => 0,
    }
}

fn depth(expr: &Expr) -> usize {
    1 + arguments(expr).iter().map(depth).max().unwrap_or(0)
}

fn is_volatile(expr: &Expr) -> bool {
    matches!(&expr.node, Node::Call(function, args) if function.volatile || args.iter().any(is_volatile))
}

pub fn visit_columns(expr: &Expr, visit: &mut impl FnMut(usize)) {
    match expr.node {
        Node::Column(position) => visit(position),
        _ => arguments(expr)
            .iter()
            .for_each(|arg| visit_columns(arg, visit)),
    }
}

/// The same expression over a row whose cells have moved.
pub fn moved(mut expr: Expr, to: &impl Fn(usize) -> usize) -> Expr {
    expr.node = match expr.node {
        Node::Column(position) => Node::Column(to(position)),
        Node::Call(function, args) => Node::Call(
            function,
            args.into_iter().map(|arg| moved(arg, to)).collect(),
        ),
        literal => literal,
    };
    expr
}
