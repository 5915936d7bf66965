//! Looking into JSON text.

use std::borrow::Cow;

use serde_json::Value;

use super::Definition;
use super::json_build::write_list;
use crate::expr::Expr;
use crate::expr::call::{Call, CellResult, Compiled, ExprResult, Param, Params, Text};
use crate::expr::cast::{quoted, written};
use crate::expr::pattern::json_path::{JsonPath, Unquoted, children, document};
use crate::settings::ConfigError;
use crate::telemetry::redact;
use crate::value::json::{write_scalar, write_string};
use crate::value::{Arena, Cell, RecordError, Type, read};

pub const FUNCTIONS: &[Definition] = &[
    ("IS JSON", 2..=2, is_json),
    ("JSON_EXISTS", 3..=3, exists),
    ("JSON_VALUE", 7..=7, value),
    ("JSON_QUERY", 6..=6, query),
];

/// Why a path gives nothing. The call's ON EMPTY and ON ERROR clauses say what follows.
#[derive(Clone, Copy)]
enum NoMatch {
    Empty,
    Error,
}

/// A function of a document and a path, whose other arguments are the values for ON EMPTY and ON ERROR.
struct Search {
    path: Compiled<JsonPath>,
    /// Whether each of the two clauses says ERROR.
    fails: [bool; 2],
}

impl Search {
    /// Each fallback is a value, or `None` for ERROR.
    fn new(
        mut call: Call,
        fallbacks: [Option<Expr>; 2],
        ty: &Type,
    ) -> Result<(Call, Self), ConfigError> {
        let search = Self {
            path: call.compile(1, JsonPath::new)?,
            fails: fallbacks.each_ref().map(Option::is_none),
        };
        call.args.truncate(2);
        call.args
            .extend(fallbacks.map(|fallback| fallback.unwrap_or_else(null)));
        Ok((
            <(Text, Text)>::check(call)?.cast(2, ty)?.cast(3, ty)?,
            search,
        ))
    }

    /// `answer` takes the JSON at the path, and gives `None` if it is of the wrong kind.
    fn run(
        self,
        call: Call,
        ty: Type,
        answer: impl Fn(Text, &mut Arena) -> Result<Option<Cell>, RecordError> + Send + Sync + 'static,
    ) -> ExprResult {
        let name = call.name;
        call.lazy(ty, move |args, row, arena| {
            let Some((json, source)) = <(Text, Text)>::eval(args, row, arena)? else {
                return Ok(Cell::Null);
            };
            let outcome = self.path.with(source, arena, |path, arena| {
                let nothing = if path.lax {
                    NoMatch::Empty
                } else {
                    NoMatch::Error
                };
                let found = match document(arena.text(json.0)) {
                    Some("null") => return Ok(Err(NoMatch::Error)),
                    Some(json) => path.find(json)?.filter(|found| found != "null"),
                    None => None,
                };
                let found = match found {
                    Some(Cow::Borrowed(part)) => json.slice(part, arena),
                    Some(Cow::Owned(made)) => arena.add_text(&made),
                    None => Cell::Null,
                };
                Ok(Text::take(found)
                    .map(|found| answer(found, arena))
                    .transpose()?
                    .flatten()
                    .ok_or(nothing))
            });
            match outcome.map_err(|error| error.within(format_args!("`{name}`")))? {
                Ok(cell) => Ok(cell),
                Err(clause) if self.fails[clause as usize] => {
                    let path = self.path.quote(source, arena);
                    let json = quoted(arena.text(json.0));
                    Err(RecordError::new(format!(
                        "`{name}` finds nothing that it can return at {path} in {json}"
                    )))
                }
                Err(clause) => args[2 + clause as usize].eval(row, arena),
            }
        })
    }
}

fn null() -> Expr {
    Expr::literal(Cell::Null, Type::Null)
}

fn is_scalar(json: &str) -> bool {
    !json.starts_with(['{', '['])
}

fn is_json(mut call: Call) -> ExprResult {
    let test: fn(&str) -> bool = match call.keyword(1)?.as_str() {
        "SCALAR" => is_scalar,
        "ARRAY" => |json| json.starts_with('['),
        "OBJECT" => |json| json.starts_with('{'),
        _ => |_| true,
    };
    call.returns(Type::Boolean, move |arena, text: Option<Text>| {
        Ok(Cell::Bool(
            text.and_then(|text| document(arena.text(text.0)))
                .is_some_and(test),
        ))
    })
}

fn exists(mut call: Call) -> ExprResult {
    let truth = |value| Some(Expr::literal(Cell::Bool(value), Type::Boolean));
    let on_error = match call.keyword(2)?.as_str() {
        "ERROR" => None,
        "UNKNOWN" => Some(null()),
        word => truth(word == "TRUE"),
    };
    let (call, search) = Search::new(call, [truth(false), on_error], &Type::Boolean)?;
    search.run(call, Type::Boolean, |_, _| Ok(Some(Cell::Bool(true))))
}

fn value(call: Call) -> ExprResult {
    let ty = if call.ty(2).is_text() || *call.ty(2) == Type::Null {
        Type::STRING
    } else {
        call.ty(2).clone()
    };
    if !(ty.is_text() || ty.is_numeric() || ty == Type::Boolean) {
        return Err(ConfigError::new(format!("`JSON_VALUE` cannot return {ty}"))
            .help("return STRING, and CAST that"));
    }
    let fallback = |at: usize| {
        (call.args[at].constant_text() != Some("ERROR")).then(|| call.args[at + 1].clone())
    };
    let fallbacks = [fallback(3), fallback(5)];
    let (call, search) = Search::new(call, fallbacks, &ty)?;
    search.run(call, ty.clone(), move |json, arena| {
        is_scalar(arena.text(json.0))
            .then(|| scalar(json, &ty, arena))
            .transpose()
    })
}

fn scalar(json: Text, ty: &Type, arena: &mut Arena) -> CellResult {
    if ty.is_text() {
        return as_text(json, arena);
    }
    let json = arena.text(json.0);
    let is_boolean = matches!(json, "true" | "false");
    let cell = if json.starts_with('"') || is_boolean != (*ty == Type::Boolean) {
        Err(RecordError::new(
            "it is of another kind; return STRING, and CAST that",
        ))
    } else {
        read::from_text(json, ty, &mut Arena::default())
    };
    cell.map_err(|error| error.within(format_args!("cannot return {} as {ty}", quoted(json))))
}

/// A string's content, or else the JSON as Flink writes it.
fn as_text(json: Text, arena: &mut Arena) -> CellResult {
    arena.build_text(|arena, out| {
        match arena.text(json.0) {
            json if json.starts_with('"') => out.extend_from_slice(
                serde_json::from_str::<Unquoted>(json)
                    .map_err(unreadable)?
                    .0
                    .as_bytes(),
            ),
            json if is_scalar(json) => write_scalar(json, out),
            json => write_json(&json.parse().map_err(unreadable)?, out)?,
        }
        Ok(())
    })
}

fn unreadable(error: serde_json::Error) -> RecordError {
    let cause = redact::server_text(error);
    RecordError::new(format!("the JSON cannot be read: {cause}"))
}

fn write_json(value: &Value, out: &mut Vec<u8>) -> Result<(), RecordError> {
    match value {
        Value::String(text) => write_string(text, out),
        Value::Array(elements) => write_list(b"[]", elements, out, write_json)?,
        Value::Object(members) => write_list(b"{}", members, out, |(name, value), out| {
            write_string(name, out);
            out.push(b':');
            write_json(value, out)
        })?,
        scalar => write_scalar(&scalar.to_string(), out),
    }
    Ok(())
}

fn query(mut call: Call) -> ExprResult {
    let as_array = matches!(call.ty(2), Type::Array(_));
    let ty = if as_array {
        Type::Array(Type::STRING.into())
    } else {
        Type::STRING
    };
    let wrapper = call.keyword(3)?;
    let mut fallback = || match call.keyword(3)?.as_str() {
        "ERROR" => Ok(None),
        "EMPTY ARRAY" if as_array => Ok(Some(Expr::computed(
            "ARRAY",
            ty.clone(),
            Vec::new(),
            |_, _, arena| Ok(arena.add_list([])),
        ))),
        "EMPTY ARRAY" => Ok(Some(Expr::text("[]"))),
        "EMPTY OBJECT" => Ok(Some(Expr::text("{}"))),
        _ => Ok::<_, ConfigError>(Some(null())),
    };
    let fallbacks = [fallback()?, fallback()?];
    let (call, search) = Search::new(call, fallbacks, &ty)?;
    search.run(call, ty, move |mut json, arena| {
        if wrapper == "UNCONDITIONAL"
            || (wrapper == "CONDITIONAL" && !arena.text(json.0).starts_with('['))
        {
            let wrapped = written(arena, |arena, out| {
                out.extend(
                    ["[", arena.text(json.0), "]"]
                        .map(str::as_bytes)
                        .into_iter()
                        .flatten(),
                )
            })?;
            json = Text::take(wrapped).unwrap_or(json);
        }
        match arena.text(json.0).bytes().next() {
            Some(b'[') if as_array => elements_as_text(json, arena).map(Some),
            Some(b'[' | b'{') if !as_array => as_text(json, arena).map(Some),
            _ => Ok(None),
        }
    })
}

fn elements_as_text(array: Text, arena: &mut Arena) -> CellResult {
    let mut elements = Vec::new();
    children(arena.text(array.0), |_, json| {
        elements.push(if json == "null" {
            Cell::Null
        } else {
            array.slice(json, arena)
        })
    });
    for element in &mut elements {
        *element = Text::take(*element).map_or(Ok(Cell::Null), |json| as_text(json, arena))?;
    }
    Ok(arena.add_list(elements))
}
