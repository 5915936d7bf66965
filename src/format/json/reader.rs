use std::hash::BuildHasher;

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::scanner::Scanner;
use super::{Encoding, scan};
use crate::telemetry::Counter;
use crate::value::{Arena, Cell, Field, RecordError, RowTag, Rows, Type, name, read};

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
    /// Whether JSON writes the name as it is.
    is_plain: bool,
    /// The cell that it fills. None for a column that is declared and not used.
    position: Option<usize>,
    schema: ValueSchema,
}

#[derive(Debug)]
struct ValueSchema {
    ty: Type,
    nesting: Nesting,
    encoding: Option<Encoding>,
}

#[derive(Debug)]
enum Nesting {
    Scalar,
    Array(Box<ValueSchema>),
    Map(Type, Box<ValueSchema>),
    Row(Object),
}

impl JsonReader {
    pub fn new(fields: &[Field], leniency: Leniency) -> Self {
        Self::placed(fields.iter().cloned().zip((0..).map(Some)), leniency)
    }

    /// Each field fills the cell at its position. One without a position is not read.
    pub fn placed(
        fields: impl Iterator<Item = (Field, Option<usize>)>,
        leniency: Leniency,
    ) -> Self {
        Self {
            object: Object::new(fields),
            leniency,
        }
    }

    /// Gives each field the encoding that `choose` finds for its name and type.
    pub fn encoded(mut self, choose: impl Fn(&str, &Type) -> Option<Encoding>) -> Self {
        for Member { name, schema, .. } in &mut self.object.members {
            schema.encoding = choose(name, &schema.ty);
        }
        self
    }

    /// Reads a value as the field at `index`.
    pub fn read_field(
        &self,
        index: usize,
        value: &str,
        arena: &mut Arena,
    ) -> Result<Cell, RecordError> {
        let mut cell = Cell::Null;
        self.member(
            &self.object.members[index],
            &mut Scanner::new(value),
            arena,
            &mut cell,
        )
        .map(|()| cell)
    }

    /// Adds a row for each object in `payload`, or none if there is an error.
    #[inline]
    pub fn read(
        &self,
        payload: &[u8],
        tag: RowTag,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let text = Self::text(payload)?;
        let before = rows.len();
        if self.read_object(text, rows.push(tag, &[]), arena).is_ok() {
            return Ok(());
        }
        // Nearly every payload is one good object. For the rest, splitting first also puts a syntax error before a value's.
        rows.truncate(before);
        scan::objects(text, |object| {
            arena.check_room(rows.size())?;
            self.read_object(object, rows.push(tag, &[]), arena)
        })
        .inspect_err(|_| rows.truncate(before))
    }

    /// A payload as text, without a byte order mark or blanks around it.
    #[inline]
    pub fn text(payload: &[u8]) -> Result<&str, RecordError> {
        let text = simdutf8::basic::from_utf8(payload)
            .map_err(|_| RecordError::malformed("it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').trim_ascii())
    }

    #[inline]
    pub fn read_object(
        &self,
        text: &str,
        cells: &mut [Cell],
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let mut json = scan::object(text)?;
        self.fill(&self.object, &mut json, arena, cells)?;
        json.finish()
    }

    #[inline(always)]
    fn fill(
        &self,
        object: &Object,
        json: &mut Scanner<'_>,
        arena: &mut Arena,
        cells: &mut [Cell],
    ) -> Result<(), RecordError> {
        let mut start = *json;
        let mut next = 0;
        let mut other_case = false;
        json.items(
            #[inline(always)]
            |json| {
                // Members mostly come in their declared order.
                if !object
                    .members
                    .get(next)
                    .is_some_and(|expected| expected.is_plain && json.skip_name(&expected.name))
                {
                    let name = json.name()?;
                    let found = object.alike(&name).find(|index| {
                        let exact = object.members[*index].name == name;
                        other_case |= !exact;
                        exact
                    });
                    let Some(index) = found else {
                        return json.value().map(drop);
                    };
                    next = index;
                }
                let member = &object.members[next];
                next += 1;
                let Some(position) = member.position else {
                    return json.value().map(drop);
                };
                self.member(member, json, arena, &mut cells[position])
            },
        )?;
        if other_case || self.leniency.fail_on_missing_field {
            self.fill_missing(object, start.value()?, arena, cells)?;
        }
        Ok(())
    }

    /// A member without an exact key takes the one key that differs only in letter case.
    fn fill_missing(
        &self,
        object: &Object,
        text: &str,
        arena: &mut Arena,
        cells: &mut [Cell],
    ) -> Result<(), RecordError> {
        #[derive(Clone, Copy)]
        enum Found<'a> {
            Nothing,
            Exact,
            OtherCase(&'a str),
            Several,
        }
        let mut found = vec![Found::Nothing; object.members.len()];
        scan::members(text, |name, value| {
            match object
                .alike(name)
                .find(|index| object.members[*index].name == name)
            {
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
        for (member, found) in object.members.iter().zip(found) {
            let Some(position) = member.position else {
                continue;
            };
            let error = |cause: &str| {
                Err(RecordError::new(format!(
                    "column `{}` {cause}",
                    member.name
                )))
            };
            match found {
                Found::OtherCase(value) => self.member(
                    member,
                    &mut Scanner::new(value),
                    arena,
                    &mut cells[position],
                )?,
                Found::Several => {
                    return error(
                        "is ambiguous: no key is spelled so, and several differ from it only in letter case",
                    );
                }
                Found::Nothing if self.leniency.fail_on_missing_field => {
                    return error("is missing, and json.fail-on-missing-field is set");
                }
                Found::Nothing | Found::Exact => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn member(
        &self,
        member: &Member,
        json: &mut Scanner<'_>,
        arena: &mut Arena,
        cell: &mut Cell,
    ) -> Result<(), RecordError> {
        let mut start = *json;
        self.value(&member.schema, json, arena, cell)
            .map_err(|error| match start.value() {
                Ok(value) => error.in_column(&member.name, &member.schema.ty, value),
                Err(malformed) => malformed,
            })
    }

    #[inline(always)]
    fn value(
        &self,
        schema: &ValueSchema,
        json: &mut Scanner<'_>,
        arena: &mut Arena,
        cell: &mut Cell,
    ) -> Result<(), RecordError> {
        let start = *json;
        self.convert(schema, json, arena, cell).or_else(|error| {
            let ignored = self.leniency.ignored_fields.as_ref().ok_or(error)?;
            *json = start;
            json.value()?;
            ignored.inc();
            *cell = Cell::Null;
            Ok(())
        })
    }

    #[inline(always)]
    fn convert(
        &self,
        schema: &ValueSchema,
        json: &mut Scanner<'_>,
        arena: &mut Arena,
        cell: &mut Cell,
    ) -> Result<(), RecordError> {
        if let Some(encoding) = schema.encoding.filter(|_| json.peek() != b'n') {
            let mut past = *json;
            if let Some(decoded) = encoding.read(past.value()?, &schema.ty, arena)? {
                (*cell, *json) = (decoded, past);
                return Ok(());
            }
        }
        let text = match json.peek() {
            b'"' => json.string()?,
            b'n' => return json.value().map(|_| *cell = Cell::Null),
            b'{' | b'[' => {
                return self
                    .nested(schema, *json, arena, cell)
                    .map(|past| *json = past);
            }
            // `10.30` would pass for a time, and `1234` for base64.
            _ if schema.ty.is_binary() || matches!(schema.ty, Type::Time(_)) => {
                return Err(RecordError::new("it is not a JSON string"));
            }
            _ => json.value()?.into(),
        };
        read::into_cell(&text, &schema.ty, arena, cell)
    }

    /// Takes the scanner by value, so that the common path can keep it in registers.
    #[inline(never)]
    fn nested<'a>(
        &self,
        schema: &ValueSchema,
        mut json: Scanner<'a>,
        arena: &mut Arena,
        cell: &mut Cell,
    ) -> Result<Scanner<'a>, RecordError> {
        let mut items = SmallVec::<Cell, 16>::new();
        match (&schema.nesting, json.peek() == b'[') {
            (Nesting::Scalar, _) if schema.ty.is_text() => {
                let mut checked = Scanner::new(json.value()?);
                *cell = arena.build_text(|_, out| scan::write_compact(&mut checked, out))?;
                return Ok(json);
            }
            (Nesting::Row(object), false) => {
                items.resize(object.members.len(), Cell::Null);
                self.fill(object, &mut json, arena, &mut items)?;
            }
            (Nesting::Array(element), true) => json.items(|json| {
                let index = items.len();
                arena.check_room(size_of_val(&items[..]))?;
                items.push(Cell::Null);
                self.value(element, json, arena, &mut items[index])
            })?,
            (Nesting::Map(key_type, value_shape), false) => {
                let hasher = foldhash::fast::RandomState::default();
                let mut keys = HashTable::<(u64, usize)>::new();
                json.items(|json| {
                    arena.check_room(2 * size_of_val(&items[..]))?;
                    let name = json.name()?;
                    let key = read::from_text(&name, key_type, arena)?;
                    let mut value = Cell::Null;
                    self.value(value_shape, json, arena, &mut value)?;
                    let hash = hasher.hash_one(&name);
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
            (_, is_array) => {
                return Err(RecordError::new(if is_array {
                    "it is an array"
                } else {
                    "it is an object"
                }));
            }
        }
        *cell = arena.add_list(items.iter().copied());
        Ok(json)
    }
}

impl Object {
    fn new(fields: impl Iterator<Item = (Field, Option<usize>)>) -> Self {
        let member = |(Field { name, ty }, position): (Field, _)| Member {
            is_plain: !name.contains(['"', '\\']),
            name,
            position,
            schema: ValueSchema::new(ty),
        };
        let members: Vec<_> = fields.map(member).collect();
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
            .filter(move |index| name::alike(&self.members[*index].name, name))
    }
}

#[inline]
fn caseless_hash(name: &str) -> u64 {
    let mix = |hash: u64, unit: u32| hash.rotate_left(7) ^ u64::from(unit | 0x20);
    let folded = if name.is_ascii() {
        name.bytes().map(u32::from).fold(0, mix)
    } else {
        name::folded(name).map(u32::from).fold(0, mix)
    };
    foldhash::fast::FixedState::default().hash_one(folded)
}

impl ValueSchema {
    fn new(ty: Type) -> Self {
        let nesting = match ty.clone() {
            Type::Array(element) => Nesting::Array(Box::new(Self::new(*element))),
            Type::Map(key, value) => Nesting::Map(*key, Box::new(Self::new(*value))),
            Type::Row(fields) => Nesting::Row(Object::new(fields.into_iter().zip((0..).map(Some)))),
            _ => Nesting::Scalar,
        };
        Self {
            ty,
            nesting,
            encoding: None,
        }
    }
}
