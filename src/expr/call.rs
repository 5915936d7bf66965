//! What a function's definition works with. The Rust types of a body's parameters declare its SQL signature.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use lru::LruCache;

use super::typing::{common_type, is_timestamp, widest_type};
use super::{Body, Context, Conversion, Expr, Function, Node, convert};
use crate::expr::cast::quoted;
use crate::settings::ConfigError;
use crate::telemetry::redact;
use crate::value::{Arena, ArenaRange, Cell, Decimal, RecordError, Timestamp, Type};

pub type ExprResult = Result<Expr, ConfigError>;
pub type CellResult = Result<Cell, RecordError>;

/// A call that is being resolved. The number of its arguments has been checked.
pub struct Call {
    pub name: &'static str,
    pub args: Vec<Expr>,
    pub context: Context,
}

impl Call {
    pub fn ty(&self, index: usize) -> &Type {
        &self.args[index].ty
    }

    /// Supplies the argument at `index` if the call ends before it.
    pub fn or_default(mut self, index: usize, default: Expr) -> Self {
        if self.args.len() == index {
            self.args.push(default);
        }
        self
    }

    pub fn cast(mut self, index: usize, to: &Type) -> Result<Self, ConfigError> {
        let value = std::mem::replace(&mut self.args[index], Expr::literal(Cell::Null, Type::Null));
        self.args[index] = convert(value, to, Conversion::Cast, &self.context)?;
        Ok(self)
    }

    /// Casts the arguments at `indexes` to their [`common_type`].
    pub fn unify(
        self,
        indexes: impl Iterator<Item = usize> + Clone,
    ) -> Result<(Self, Type), ConfigError> {
        let common = common_type(indexes.clone().map(|index| self.ty(index)));
        self.cast_each(indexes, common)
    }

    /// Casts every argument to their [`widest_type`].
    pub fn widen(self) -> Result<(Self, Type), ConfigError> {
        let all = 0..self.args.len();
        let widest = widest_type(self.args.iter().map(|arg| &arg.ty));
        self.cast_each(all, widest)
    }

    fn cast_each(
        self,
        indexes: impl Iterator<Item = usize>,
        common: Option<Type>,
    ) -> Result<(Self, Type), ConfigError> {
        let Some(common) = common else {
            return Err(self.mismatch().help("CAST the values to one type"));
        };
        Ok((
            indexes
                .into_iter()
                .try_fold(self, |call, index| call.cast(index, &common))?,
            common,
        ))
    }

    /// Takes out an argument that the parser made of a keyword.
    pub fn keyword(&mut self, index: usize) -> Result<String, ConfigError> {
        let word = self.args[index]
            .constant_text()
            .map(str::to_ascii_uppercase)
            .ok_or_else(|| self.mismatch())?;
        self.args.remove(index);
        Ok(word)
    }

    pub fn mismatch(&self) -> ConfigError {
        let types: Vec<_> = self.args.iter().map(|arg| arg.ty.to_string()).collect();
        ConfigError::new(format!(
            "`{}` cannot take ({})",
            self.name,
            types.join(", ")
        ))
    }

    /// Checks that the argument at `index` can be a `P`, and converts it.
    pub fn expect<P: Param>(self, index: usize) -> Result<Self, ConfigError> {
        match P::accepts(self.ty(index)) {
            Some(ty) => self.cast(index, &ty),
            None if *self.ty(index) == Type::Null => Ok(self),
            None => Err(self.wants::<P>(index)),
        }
    }

    pub fn expect_all<P: Param>(self) -> Result<Self, ConfigError> {
        (0..self.args.len()).try_fold(self, Self::expect::<P>)
    }

    /// The usual function: its arguments are all evaluated, and it gives NULL if one is NULL that is not an `Option`.
    pub fn returns<P: Params>(
        self,
        ty: Type,
        body: impl Fn(&mut Arena, P) -> CellResult + Send + Sync + 'static,
    ) -> ExprResult {
        let name = self.name;
        P::check(self)?.lazy(ty, move |args, row, arena| {
            match P::eval(args, row, arena)? {
                Some(params) => {
                    body(arena, params).map_err(|error| error.within(format_args!("`{name}`")))
                }
                None => Ok(Cell::Null),
            }
        })
    }

    /// A function that evaluates its arguments itself.
    pub fn lazy(
        self,
        ty: Type,
        body: impl Fn(&[Expr], &[Cell], &mut Arena) -> CellResult + Send + Sync + 'static,
    ) -> ExprResult {
        Ok(Expr::computed(self.name, ty, self.args, body))
    }

    /// Stays a call even if its arguments are constant, for a caller that must recognise it.
    pub fn unfolded(
        self,
        ty: Type,
        body: impl Fn(&[Expr], &[Cell], &mut Arena) -> CellResult + Send + Sync + 'static,
    ) -> ExprResult {
        self.into_node(ty, false, Arc::new(body))
    }

    pub fn volatile(
        self,
        ty: Type,
        body: impl Fn(&[Expr], &[Cell], &mut Arena) -> CellResult + Send + Sync + 'static,
    ) -> ExprResult {
        self.into_node(ty, true, Arc::new(body))
    }

    fn into_node(self, ty: Type, volatile: bool, body: Arc<Body>) -> ExprResult {
        Ok(Expr {
            ty,
            node: Node::Call(
                Function {
                    name: self.name,
                    volatile,
                    body,
                },
                self.args,
            ),
        })
    }

    pub fn number_type(&self, index: usize) -> Result<Type, ConfigError> {
        match self.ty(index) {
            ty if ty.is_numeric() || *ty == Type::Null => Ok(ty.clone()),
            _ => Err(self.wants::<f64>(index)),
        }
    }

    fn wants<P: Param>(&self, index: usize) -> ConfigError {
        self.mismatch().help(format!(
            "argument {} must be {}; add a CAST",
            index + 1,
            P::WANTED
        ))
    }

    fn refusal(&self, error: &RecordError) -> ConfigError {
        ConfigError::new(format!("`{}`: {}", self.name, error.with_values()))
    }

    /// Refuses now a constant integer that would fail for every row.
    pub fn check_constant<T>(
        &self,
        index: usize,
        check: fn(i64) -> Result<T, RecordError>,
    ) -> Result<(), ConfigError> {
        self.args[index]
            .constant_integer()
            .map(check)
            .transpose()
            .map(drop)
            .map_err(|error| self.refusal(&error))
    }

    /// Prepares the pattern, path or zone at `index`: now if it is constant, and else whenever a row brings a new one.
    pub fn compile<T>(
        &self,
        index: usize,
        compile: impl Fn(&str) -> Result<T, RecordError> + Send + Sync + 'static,
    ) -> Result<Compiled<T>, ConfigError> {
        const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();
        match self.args[index].constant_text() {
            Some(text) => compile(text)
                .map(Compiled::Once)
                .map_err(|error| self.refusal(&error)),
            None => Ok(Compiled::PerValue(
                Box::new(compile),
                Mutex::new(LruCache::new(REMEMBERED)),
            )),
        }
    }
}

type Compiler<T> = dyn Fn(&str) -> Result<T, RecordError> + Send + Sync;

pub enum Compiled<T> {
    Once(T),
    PerValue(Box<Compiler<T>>, Mutex<LruCache<String, Arc<T>>>),
}

impl<T> Compiled<T> {
    /// The source for an error message. A constant is the job's own text, and so no secret of a record.
    pub fn quote(&self, source: Text, arena: &Arena) -> String {
        let marked = quoted(arena.text(source.0));
        match self {
            Self::Once(_) => redact::with_values(&marked),
            Self::PerValue(..) => marked,
        }
    }

    /// Runs `work` with what `source` compiles to.
    #[inline]
    pub fn with<R>(
        &self,
        source: Text,
        arena: &mut Arena,
        work: impl FnOnce(&T, &mut Arena) -> Result<R, RecordError>,
    ) -> Result<R, RecordError> {
        let remembered;
        let compiled = match self {
            Self::Once(compiled) => compiled,
            Self::PerValue(compile, known) => {
                let source = arena.text(source.0);
                let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
                remembered = Arc::clone(
                    known.try_get_or_insert_ref(source, || compile(source).map(Arc::new))?,
                );
                &remembered
            }
        };
        work(compiled, arena)
    }
}

/// Evaluates any number of arguments into a list.
pub fn eval_all(args: &[Expr], row: &[Cell], arena: &mut Arena) -> Result<ArenaRange, RecordError> {
    let list = arena.add_nulls(args.len());
    for (index, arg) in args.iter().enumerate() {
        let value = arg.eval(row, arena)?;
        arena.set(list, index, value);
    }
    Ok(list)
}

/// Adds to a value whose size the input decides.
#[inline]
pub fn append(text: &str, arena: &Arena, out: &mut Vec<u8>) -> Result<(), RecordError> {
    arena.make_room(out.len() + text.len())?;
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

pub fn integer_literal(value: i32) -> Expr {
    Expr::literal(Cell::Int(value.into()), Type::Int)
}

/// A parameter of a function's body.
pub trait Param: Sized {
    const WANTED: &str;
    /// The type to cast an argument of `ty` to.
    fn accepts(ty: &Type) -> Option<Type>;
    /// `None` for NULL.
    fn take(cell: Cell) -> Option<Self>;
}

#[derive(Clone, Copy)]
pub struct Text(pub ArenaRange);

impl Text {
    /// The cell for `part`, which is a slice of this text in `arena`. Nothing is copied.
    #[inline]
    pub fn slice(self, part: &str, arena: &Arena) -> Cell {
        let start = part.as_ptr().addr() - arena.text(self.0).as_ptr().addr();
        Cell::Text(self.0.part(start..start + part.len()))
    }
}

/// An array's elements, a row's fields, or a map's keys and values.
#[derive(Clone, Copy)]
pub struct List(pub ArenaRange);

macro_rules! params {
    ($($param:ty, $wanted:literal, |$ty:ident| $accepts:expr, { $($cell:pat $(if $guard:expr)? => $value:expr),+ })*) => {$(
        impl Param for $param {
            const WANTED: &str = $wanted;

            fn accepts($ty: &Type) -> Option<Type> {
                $accepts
            }

            #[inline(always)]
            fn take(cell: Cell) -> Option<Self> {
                match cell {
                    $($cell $(if $guard)? => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

params! {
    Cell, "a value", |ty| Some(ty.clone()), { cell if !cell.is_null() => cell }
    bool, "a BOOLEAN", |ty| (*ty == Type::Boolean).then_some(Type::Boolean), { Cell::Bool(value) => value }
    i64, "an integer", |ty| ty.is_integer().then(|| ty.clone()), { Cell::Int(value) => value }
    f64, "a number", |ty| ty.is_numeric().then_some(Type::Double), { Cell::Double(value) => value }
    Decimal, "an exact number", |ty| super::typing::digits(ty).map(|_| ty.clone()), {
        Cell::Decimal(value) => value,
        Cell::Int(value) => Decimal::new(value.into(), 0)
    }
    Timestamp, "a timestamp", |ty| is_timestamp(ty).then(|| ty.clone()), { Cell::Timestamp(value) => value }
    Text, "text", |ty| ty.is_text().then(|| ty.clone()), { Cell::Text(span) => Text(span) }
    List, "an array or a map", |ty| ty.is_nested().then(|| ty.clone()), { Cell::List(span) => List(span) }
}

impl<P: Param> Param for Option<P> {
    const WANTED: &str = P::WANTED;

    fn accepts(ty: &Type) -> Option<Type> {
        P::accepts(ty)
    }

    #[inline(always)]
    fn take(cell: Cell) -> Option<Self> {
        Some(P::take(cell))
    }
}

/// One [`Param`], or a tuple of them.
pub trait Params: Sized {
    fn check(call: Call) -> Result<Call, ConfigError>;
    fn eval(args: &[Expr], row: &[Cell], arena: &mut Arena) -> Result<Option<Self>, RecordError>;
}

impl<P: Param> Params for P {
    fn check(call: Call) -> Result<Call, ConfigError> {
        call.expect::<P>(0)
    }

    #[inline(always)]
    fn eval(args: &[Expr], row: &[Cell], arena: &mut Arena) -> Result<Option<Self>, RecordError> {
        args[0].eval(row, arena).map(P::take)
    }
}

macro_rules! tuples {
    ($(($($param:ident $value:ident $index:tt),+))*) => {$(
        impl<$($param: Param),+> Params for ($($param,)+) {
            fn check(call: Call) -> Result<Call, ConfigError> {
                Ok(call)$(.and_then(|call| call.expect::<$param>($index)))+
            }

            #[inline(always)]
            fn eval(args: &[Expr], row: &[Cell], arena: &mut Arena) -> Result<Option<Self>, RecordError> {
                Ok(match ($($param::take(args[$index].eval(row, arena)?),)+) {
                    ($(Some($value),)+) => Some(($($value,)+)),
                    _ => None,
                })
            }
        }
    )*};
}

tuples! {
    (A a 0, B b 1)
    (A a 0, B b 1, C c 2)
    (A a 0, B b 1, C c 2, D d 3)
}
