use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{Encoding, scan};
use crate::telemetry::Counter;
use crate::value::json::write_string;
use crate::value::text::write_float;
use crate::value::{Arena, Cell, Fault, Field, RowTag, Rows, Type, read};

/// How deep an object or array may be that is read as text.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Leniency {
    pub fail_on_missing_field: bool,
    /// If set, a bad field becomes NULL and is counted here.
    pub ignored_fields: Option<Counter>,
}

/// Reads JSON objects into rows.
#[derive(Debug)]
pub struct JsonReader {
    object: Object,
    leniency: Leniency,
}

#[derive(Debug)]
struct Object {
    members: Vec<Member>,
    /// Indexes into `members`, hashed without regard to letter case.
    by_name: HashTable<usize>,
}

#[derive(Debug)]
struct Member {
    name: String,
    /// The cell that it fills. None for a column that is declared and not used.
    position: Option<usize>,
    shape: Shape,
}

#[derive(Debug)]
struct Shape {
    ty: Type,
    inner: Inner,
    encoding: Option<Encoding>,
}

#[derive(Debug)]
enum Inner {
    Scalar,
    Array(Box<Shape>),
    Map(Type, Box<Shape>),
    Row(Object),
}

impl JsonReader {
    pub fn new(fields: &[Field], leniency: Leniency) -> Self {
        Self::placed(fields.iter().cloned().zip((0..).map(Some)), leniency)
    }

    /// Each field fills the cell at its position. One without a position is not read.
    pub fn placed(fields: impl Iterator<Item = (Field, Option<usize>)>, leniency: Leniency) -> Self {
        Self { object: Object::new(fields), leniency }
    }

    /// Gives each field the encoding that `choose` finds for its name and type.
    pub fn encoded(mut self, choose: impl Fn(&str, &Type) -> Option<Encoding>) -> Self {
        for Member { name, shape, .. } in &mut self.object.members {
            shape.encoding = choose(name, &shape.ty);
        }
        self
    }

    /// Reads a value as the field at `index`.
    pub fn read_field(&self, index: usize, value: &str, arena: &mut Arena) -> Result<Cell, Fault> {
        let Member { name, shape, .. } = &self.object.members[index];
        self.value(shape, value, arena).map_err(|fault| fault.in_column(name, &shape.ty, value))
    }

    /// Adds a row for each object in `payload`, or none if there is a fault.
    #[inline]
    pub fn read(&self, payload: &[u8], tag: RowTag, rows: &mut Rows, arena: &mut Arena) -> Result<(), Fault> {
        let (text, before) = (Self::text(payload)?, rows.len());
        if self.read_object(text, rows.push(tag, &[]), arena).is_ok() {
            return Ok(());
        }
        // Nearly every payload is one good object. For the rest, splitting first also puts a syntax error before a value's.
        rows.truncate(before);
        scan::objects(text, |object| self.read_object(object, rows.push(tag, &[]), arena))
            .inspect_err(|_| rows.truncate(before))
    }

    /// A payload as text, without a byte order mark or blanks around it.
    #[inline]
    pub fn text(payload: &[u8]) -> Result<&str, Fault> {
        let text = simdutf8::basic::from_utf8(payload).map_err(|_| Fault::new("it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').trim_ascii())
    }

    #[inline]
    pub fn read_object(&self, text: &str, cells: &mut [Cell], arena: &mut Arena) -> Result<(), Fault> {
        self.fill(&self.object, text, arena, |_, position, cell| cells[position] = cell)
    }

    #[inline]
    fn fill(
        &self,
        object: &Object,
        text: &str,
        arena: &mut Arena,
        mut put: impl FnMut(&mut Arena, usize, Cell),
    ) -> Result<(), Fault> {
        let mut convert = |member: &Member, value: &str| {
            if let Some(position) = member.position {
                let cell = self.value(&member.shape, value, arena);
                put(arena, position, cell.map_err(|fault| fault.in_column(&member.name, &member.shape.ty, value))?);
            }
            Ok(())
        };
        let (mut next, mut other_case) = (0, false);
        scan::members(text, |name, value| {
            // Members mostly come in their declared order.
            let index = match object.members.get(next) {
                Some(expected) if expected.name == name => Some(next),
                _ => object.alike(name).find(|index| {
                    let exact = object.members[*index].name == name;
                    other_case |= !exact;
                    exact
                }),
            };
            index.map_or(Ok(()), |index| {
                next = index + 1;
                convert(&object.members[index], value)
            })
        })?;
        if other_case || self.leniency.fail_on_missing_field {
            self.fill_missing(object, text, &mut convert)?;
        }
        Ok(())
    }

    /// A member without an exact key takes the one key that differs only in letter case.
    fn fill_missing(
        &self,
        object: &Object,
        text: &str,
        convert: &mut dyn FnMut(&Member, &str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        #[derive(Clone, Copy)]
        enum Found<'a> {
            Nothing,
            Exact,
            OtherCase(&'a str),
            Several,
        }
        let mut found = vec![Found::Nothing; object.members.len()];
        scan::members(text, |name, value| {
            match object.alike(name).find(|index| object.members[*index].name == name) {
                Some(index) => found[index] = Found::Exact,
                None => object.alike(name).for_each(|index| {
                    found[index] = match found[index] {
                        Found::Nothing => Found::OtherCase(value),
                        Found::Exact => Found::Exact,
                        _ => Found::Several,
                    }
                }),
            }
            Ok(())
        })?;
        for (member, found) in object.members.iter().zip(found).filter(|(member, _)| member.position.is_some()) {
            let fault = |cause: &str| Err(Fault::new(format!("column `{}` {cause}", member.name)));
            match found {
                Found::OtherCase(value) => convert(member, value)?,
                Found::Several => {
                    return fault("is ambiguous: no key is spelled so, and several differ from it only in letter case");
                }
                Found::Nothing if self.leniency.fail_on_missing_field => {
                    return fault("is missing, and json.fail-on-missing-field is set");
                }
                Found::Nothing | Found::Exact => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn value(&self, shape: &Shape, value: &str, arena: &mut Arena) -> Result<Cell, Fault> {
        let cell = match value.as_bytes().first() {
            Some(b'n') => Ok(Cell::Null),
            _ if let Some(encoding) = shape.encoding
                && let Some(cell) = encoding.read(value, &shape.ty, arena).transpose() =>
            {
                cell
            }
            Some(b'{' | b'[') => self.nested(shape, value, arena),
            _ => match scan::string(value) {
                Ok(Some(text)) => read::from_text(&text, &shape.ty, arena),
                // `10.30` would pass for a time, and `1234` for base64.
                Ok(None) if shape.ty.is_binary() || matches!(shape.ty, Type::Time(_)) => {
                    Err(Fault::new("it is not a JSON string"))
                }
                Ok(None) => read::from_text(value, &shape.ty, arena),
                Err(fault) => Err(fault),
            },
        };
        match (cell, &self.leniency.ignored_fields) {
            (Err(_), Some(ignored)) => {
                ignored.inc();
                Ok(Cell::Null)
            }
            (cell, _) => cell,
        }
    }

    #[inline(never)]
    fn nested(&self, shape: &Shape, value: &str, arena: &mut Arena) -> Result<Cell, Fault> {
        let mut items = Vec::new();
        match (&shape.inner, value.starts_with('[')) {
            (Inner::Scalar, _) if shape.ty.is_text() => return arena.build_text(|_, out| write_compact(value, 0, out)),
            (Inner::Row(object), false) => {
                let list = arena.add_nulls(object.members.len());
                self.fill(object, value, arena, |arena, position, cell| arena.set(list, position, cell))?;
                return Ok(Cell::List(list));
            }
            (Inner::Array(element), true) => {
                scan::elements(value, |value| self.value(element, value, arena).map(|cell| items.push(cell)))?
            }
            (Inner::Map(key_type, value_shape), false) => {
                let (hasher, mut keys) = (foldhash::fast::RandomState::default(), HashTable::<(u64, usize)>::new());
                scan::members(value, |name, value| {
                    let (key, value) =
                        (read::from_text(name, key_type, arena)?, self.value(value_shape, value, arena)?);
                    let hash = hasher.hash_one(name);
                    // Of two entries with one key, the later wins.
                    match keys.find(hash, |(_, at)| arena.equal(items[*at], key)) {
                        Some((_, at)) => items[at + 1] = value,
                        None => {
                            keys.insert_unique(hash, (hash, items.len()), |(hash, _)| *hash);
                            items.extend([key, value]);
                        }
                    }
                    Ok(())
                })?;
            }
            (_, is_array) => return Err(Fault::new(if is_array { "it is an array" } else { "it is an object" })),
        }
        Ok(arena.add_list(items))
    }
}

impl Object {
    fn new(fields: impl Iterator<Item = (Field, Option<usize>)>) -> Self {
        let members: Vec<_> =
            fields.map(|(Field { name, ty }, position)| Member { name, position, shape: Shape::new(ty) }).collect();
        let hash = |index: &usize| caseless_hash(&members[*index].name);
        let mut by_name = HashTable::new();
        for index in 0..members.len() {
            by_name.insert_unique(hash(&index), index, hash);
        }
        Self { members, by_name }
    }

    /// The members that have this name in any letter case.
    #[inline]
    fn alike(&self, name: &str) -> impl Iterator<Item = usize> {
        self.by_name
            .iter_hash(caseless_hash(name))
            .copied()
            .filter(move |index| self.members[*index].name.eq_ignore_ascii_case(name))
    }
}

#[inline]
fn caseless_hash(name: &str) -> u64 {
    let folded = name.bytes().fold(0u64, |hash, byte| hash.rotate_left(7) ^ u64::from(byte | 0x20));
    foldhash::fast::FixedState::default().hash_one(folded)
}

impl Shape {
    fn new(ty: Type) -> Self {
        let inner = match ty.clone() {
            Type::Array(element) => Inner::Array(Box::new(Self::new(*element))),
            Type::Map(key, value) => Inner::Map(*key, Box::new(Self::new(*value))),
            Type::Row(fields) => Inner::Row(Object::new(fields.into_iter().zip((0..).map(Some)))),
            _ => Inner::Scalar,
        };
        Self { ty, inner, encoding: None }
    }
}

/// An object or array as Flink gives it to a STRING column: without blanks, and with its fractions printed as doubles.
fn write_compact(value: &str, depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    let item = |value: &str, out: &mut Vec<u8>| write_compact(value, depth + 1, out).map(|()| out.push(b','));
    match value.as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => {
            return Err(Fault::new(format!("it is nested deeper than the limit of {MAX_DEPTH}")));
        }
        Some(open @ (b'{' | b'[')) => {
            out.push(*open);
            if *open == b'[' {
                scan::elements(value, |value| item(value, out))?;
            } else {
                scan::members(value, |name, value| {
                    write_string(name, out);
                    out.push(b':');
                    item(value, out)
                })?;
            }
            out.pop_if(|last| *last == b',');
            out.push(if *open == b'[' { b']' } else { b'}' });
        }
        _ => match (scan::string(value)?, value.parse::<f64>()) {
            (Some(text), _) => write_string(&text, out),
            (_, Ok(number)) if number.is_finite() && value.contains(['.', 'e', 'E']) => write_float(number, out),
            _ => out.extend_from_slice(value.as_bytes()),
        },
    }
    Ok(())
}
