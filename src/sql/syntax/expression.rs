//! Expressions: operators by Flink's precedence, CASE, names and constructors.

use super::cursor::{Parsed, Parser};
use super::literal::is_unit;
use super::refusal;
use super::tokens::Kind;
use super::tree::{Expression, ExpressionKind};
use crate::expr::Expr;
use crate::settings::{ConfigError, Span};
use crate::value::{Cell, Type};

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Not,
    Is,
    Comparison,
    /// BETWEEN, IN and LIKE.
    Match,
    Sum,
    /// Flink puts `||` here too.
    Product,
}

const BINARY: [(Level, &[&str]); 3] = [
    (Level::Comparison, &["=", "<>", "!=", "<", "<=", ">", ">="]),
    (Level::Sum, &["+", "-"]),
    (Level::Product, &["*", "/", "%", "||"]),
];

const WITHOUT_PARENTHESES: [&str; 5] = [
    "CURRENT_DATE",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "LOCALTIME",
    "LOCALTIMESTAMP",
];

impl Parser {
    pub fn term(&mut self) -> Parsed<Expression> {
        self.chain("OR", |this| {
            this.chain("AND", |this| this.above(Level::Not))
        })
    }

    /// A term without comparisons or logic, for where a keyword such as IN follows.
    pub fn arithmetic(&mut self) -> Parsed<Expression> {
        self.above(Level::Match)
    }

    /// A call that reaches from `start` to here.
    pub fn call(&self, name: &str, args: Vec<Expression>, start: &Span) -> Parsed<Expression> {
        Expression::new(
            ExpressionKind::Call(name.to_owned(), args),
            self.since(start),
        )
    }

    /// A literal that the syntax implies.
    pub fn implied(&self, value: Expr) -> Parsed<Expression> {
        Expression::new(ExpressionKind::Literal(value), self.here())
    }

    pub fn keyword(&self, word: &str) -> Parsed<Expression> {
        self.implied(Expr::text(word))
    }

    pub fn null(&self, ty: Type) -> Parsed<Expression> {
        self.implied(Expr::literal(Cell::Null, ty))
    }

    fn chain(
        &mut self,
        operator: &str,
        operand: fn(&mut Self) -> Parsed<Expression>,
    ) -> Parsed<Expression> {
        let start = self.here();
        let mut operands = vec![operand(self)?];
        while self.eat(operator) {
            operands.push(operand(self)?);
        }
        self.one_or_call(operator, operands, &start)
    }

    /// A single operand needs no operator.
    fn one_or_call(
        &self,
        operator: &str,
        mut operands: Vec<Expression>,
        start: &Span,
    ) -> Parsed<Expression> {
        if operands.len() == 1 {
            Ok(operands.remove(0))
        } else {
            self.call(operator, operands, start)
        }
    }

    /// `(a, b) = (c, d)` is `a = c AND b = d`, so each part can be a lookup key.
    fn equals(&self, left: &Expression, right: &Expression, start: &Span) -> Parsed<Expression> {
        let equal = |(left, right): (&Expression, &Expression)| {
            self.call("=", vec![left.clone(), right.clone()], start)
        };
        match (left.call_of("ROW"), right.call_of("ROW")) {
            (Some(lefts), Some(rights)) if lefts.len() == rights.len() && !lefts.is_empty() => self
                .one_or_call(
                    "AND",
                    lefts.iter().zip(rights).map(equal).collect::<Parsed<_>>()?,
                    start,
                ),
            _ => equal((left, right)),
        }
    }

    fn equals_any(
        &self,
        value: &Expression,
        list: &[Expression],
        start: &Span,
    ) -> Parsed<Expression> {
        self.one_or_call(
            "OR",
            list.iter()
                .map(|item| self.equals(value, item, start))
                .collect::<Parsed<_>>()?,
            start,
        )
    }

    /// A term whose operators all bind more tightly than `floor`.
    fn above(&mut self, floor: Level) -> Parsed<Expression> {
        let start = self.here();
        if self.eat("NOT") {
            let operand = self.nested(|this| this.above(Level::Not))?;
            return self.call("NOT", vec![operand], &start);
        }
        let mut left = self.nested(Self::signed)?;
        loop {
            let mut tighter = BINARY.iter().filter(|(level, _)| *level > floor);
            left = if let Some((level, operator)) =
                tighter.find_map(|(level, all)| Some((*level, self.eat_any(all)?)))
            {
                if operator == "=" && self.sees("=") {
                    return Err(self.expected("a value").help("equality is a single `=`"));
                }
                if level == Level::Comparison
                    && ["ALL (", "ANY (", "SOME ("]
                        .iter()
                        .any(|phrase| self.sees(phrase))
                {
                    self.quantified(operator, &left, &start)?
                } else {
                    let right = self.above(level)?;
                    self.binary(operator, left, right, &start)?
                }
            } else if floor < Level::Is && self.eat("IS") {
                self.is_test(left, &start)?
            } else if floor < Level::Match && self.sees_match() {
                self.match_test(left, &start)?
            } else {
                return Ok(left);
            };
        }
    }

    fn binary(
        &self,
        operator: &str,
        left: Expression,
        right: Expression,
        start: &Span,
    ) -> Parsed<Expression> {
        match operator {
            "=" => self.equals(&left, &right, start),
            "!=" => self.call("<>", vec![left, right], start),
            _ => self.call(operator, vec![left, right], start),
        }
    }

    /// `a > ALL (b, c)` is `a > b AND a > c`. ANY and SOME give an OR.
    fn quantified(
        &mut self,
        operator: &str,
        value: &Expression,
        start: &Span,
    ) -> Parsed<Expression> {
        let connective = if self.take().is("ALL") { "AND" } else { "OR" };
        self.refuse_subquery()?;
        let list = self.nested(|this| this.parenthesized(Self::term))?;
        let tests = list
            .into_iter()
            .map(|item| self.binary(operator, value.clone(), item, start));
        self.one_or_call(connective, tests.collect::<Parsed<_>>()?, start)
    }

    fn negated_if(&self, negated: bool, test: Expression, start: &Span) -> Parsed<Expression> {
        if negated {
            self.call("NOT", vec![test], start)
        } else {
            Ok(test)
        }
    }

    fn is_test(&mut self, value: Expression, start: &Span) -> Parsed<Expression> {
        let negated = self.eat("NOT");
        let test =
            self.expect_any(&["NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT FROM", "JSON"])?;
        let mut args = vec![value];
        if test == "DISTINCT FROM" {
            args.push(self.above(Level::Comparison)?);
        } else if test == "JSON" {
            let shape = self.eat_any(&["VALUE", "SCALAR", "ARRAY", "OBJECT"]);
            args.push(self.keyword(shape.unwrap_or("VALUE"))?);
        }
        let test = self.call(
            &format!("IS {}", if test == "UNKNOWN" { "NULL" } else { test }),
            args,
            start,
        )?;
        self.negated_if(negated, test, start)
    }

    fn sees_match(&self) -> bool {
        let word = self.ahead(usize::from(self.sees("NOT")));
        ["IN", "BETWEEN", "LIKE"]
            .iter()
            .any(|operator| word.is(operator))
            || ["SIMILAR TO", "NOT SIMILAR TO", "OVERLAPS ("]
                .iter()
                .any(|phrase| self.sees(phrase))
    }

    fn match_test(&mut self, value: Expression, start: &Span) -> Parsed<Expression> {
        let negated = self.eat("NOT");
        let operator = self.expect_any(&[
            "IN",
            "BETWEEN SYMMETRIC",
            "BETWEEN",
            "LIKE",
            "SIMILAR TO",
            "OVERLAPS",
        ])?;
        let mut args = vec![value];
        match operator {
            "IN" if self.sees("( VALUES") => {
                self.expect("( VALUES")?;
                args.extend(self.nested(|this| this.list_until(")", Self::term))?);
            }
            "IN" => {
                self.refuse_subquery()?;
                args.extend(self.nested(|this| this.parenthesized(Self::term))?);
            }
            "LIKE" | "SIMILAR TO" => {
                args.push(self.arithmetic()?);
                args.extend(self.eat("ESCAPE").then(|| self.arithmetic()).transpose()?);
            }
            "OVERLAPS" => {
                args.push(self.arithmetic()?);
                args = args
                    .iter()
                    .map(period)
                    .collect::<Parsed<Vec<_>>>()?
                    .concat();
            }
            _ => {
                self.eat("ASYMMETRIC");
                args.push(self.arithmetic()?);
                self.expect("AND")?;
                args.push(self.arithmetic()?);
            }
        }
        let test = match &args[..] {
            [value, list @ ..]
                if operator == "IN" && (list.len() == 1 || value.call_of("ROW").is_some()) =>
            {
                self.equals_any(value, list, start)?
            }
            _ => self.call(operator, args, start)?,
        };
        self.negated_if(negated, test, start)
    }

    fn signed(&mut self) -> Parsed<Expression> {
        let start = self.here();
        let is_negative_number = self.sees("-") && self.ahead(1).kind == Kind::Number;
        if !is_negative_number && let Some(sign) = self.eat_any(&["-", "+"]) {
            let operand = self.nested(Self::signed)?;
            return self.call(sign, vec![operand], &start);
        }
        let mut term = self.primary()?;
        loop {
            term = if self.eat("[") {
                let index = self.term()?;
                self.expect("]")?;
                self.call("ITEM", vec![term, index], &start)?
            } else if self.eat(".") {
                Expression::new(
                    ExpressionKind::Field(term, self.any_name()?),
                    self.since(&start),
                )?
            } else {
                return Ok(term);
            };
        }
    }

    fn primary(&mut self) -> Parsed<Expression> {
        let start = self.here();
        if self.sees("EXISTS (") {
            return Err(refusal::SUBQUERY.of("EXISTS", start));
        }
        self.refuse_subquery()?;
        if let Some(value) = self.literal()? {
            Expression::new(ExpressionKind::Literal(value), self.since(&start))
        } else if self.eat("(") {
            let terms = self.list(Self::term)?;
            self.expect(")")?;
            let term = self.one_or_call("ROW", terms, &start)?;
            self.as_interval(term, &start)
        } else if self.sees_computed_interval() {
            self.take();
            let count = self.nested(Self::signed)?;
            let unit = self.one_unit()?;
            self.call("*", vec![count, self.implied(unit)?], &start)
        } else if self.eat("CASE") {
            self.case(&start)
        } else if let Some(opening) = self.eat_any(&["ARRAY [", "MAP ["]) {
            let elements = self.list_until("]", Self::term)?;
            self.call(opening.trim_end_matches(" ["), elements, &start)
        } else if self.ahead(1).is("(")
            && (self.sees_name() || self.sees("LEFT") || self.sees("RIGHT"))
        {
            self.function()
        } else if let Some(name) = self.eat_any(&WITHOUT_PARENTHESES) {
            self.call(name, Vec::new(), &start)
        } else if self.sees_name() {
            Expression::new(ExpressionKind::Path(self.path()?), self.since(&start))
        } else if self.peek().kind == Kind::Word {
            Err(self
                .expected("a value")
                .help("a keyword needs `backticks` to be a name"))
        } else {
            Err(self.expected("a value"))
        }
    }

    /// `(later - earlier) DAY` is an interval. WEEK and QUARTER are not reserved, so there they are an alias.
    fn as_interval(&mut self, term: Expression, start: &Span) -> Parsed<Expression> {
        let before_unit = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"]
            .iter()
            .any(|unit| self.sees(unit));
        match term.call_of("-") {
            Some([later, earlier]) if before_unit => {
                let ty = self.interval_type()?;
                self.call(
                    "INTERVAL",
                    vec![earlier.clone(), later.clone(), self.null(ty)?],
                    start,
                )
            }
            _ => Ok(term),
        }
    }

    /// `INTERVAL n DAY` or `INTERVAL (n + 1) DAY`, and not a column that is called `interval`.
    fn sees_computed_interval(&self) -> bool {
        let is_name = matches!(self.ahead(1).kind, Kind::Word | Kind::Quoted);
        self.sees("INTERVAL (")
            || self.sees("INTERVAL") && is_name && (self.ahead(2).is(".") || is_unit(self.ahead(2)))
    }

    fn refuse_subquery(&self) -> Parsed<()> {
        if self.sees("( SELECT") || self.sees("( WITH") {
            return Err(refusal::SUBQUERY.of("SELECT", self.ahead(1).span.clone()));
        }
        Ok(())
    }

    /// `CASE x WHEN a, b THEN` becomes `CASE WHEN x = a OR x = b THEN`.
    fn case(&mut self, start: &Span) -> Parsed<Expression> {
        let subject = (!self.sees("WHEN")).then(|| self.term()).transpose()?;
        let mut args = Vec::new();
        self.expect("WHEN")?;
        loop {
            let arm = self.here();
            args.push(match &subject {
                Some(subject) => {
                    let values = self.list(Self::term)?;
                    self.equals_any(subject, &values, &arm)?
                }
                None => self.term()?,
            });
            self.expect("THEN")?;
            args.push(self.term()?);
            if !self.eat("WHEN") {
                break;
            }
        }
        args.push(if self.eat("ELSE") {
            self.term()?
        } else {
            self.null(Type::Null)?
        });
        self.expect("END")?;
        self.call("CASE", args, start)
    }
}

fn period(term: &Expression) -> Parsed<&[Expression]> {
    let pair = term.call_of("ROW").filter(|parts| parts.len() == 2);
    pair.ok_or_else(|| {
        ConfigError::new("OVERLAPS needs a pair (start, end) on each side").at(term.span.clone())
    })
}
