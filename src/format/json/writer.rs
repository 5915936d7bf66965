use crate::value::json::{Style, write_string};
use crate::value::{Arena, Cell, Field, RecordError};

const BLOCK: usize = 16;

/// Writes rows as JSON objects.
#[derive(Debug)]
pub struct JsonWriter {
    members: Vec<Member>,
    style: Style,
}

#[derive(Debug)]
struct Member {
    /// `,"name":`, padded to whole blocks, which are copied without a call.
    label: Vec<[u8; BLOCK]>,
    label_length: usize,
    field: Field,
    position: usize,
}

impl JsonWriter {
    /// Each field shows the cell at its position.
    pub fn new(fields: impl Iterator<Item = (Field, usize)>, style: Style) -> Self {
        let member = |(field, position): (Field, usize)| {
            let mut label = vec![b','];
            write_string(&field.name, &mut label);
            label.push(b':');
            let label_length = label.len();
            label.resize(label_length.next_multiple_of(BLOCK), 0);
            Member {
                label: label.as_chunks().0.to_vec(),
                label_length,
                field,
                position,
            }
        };
        Self {
            members: fields.map(member).collect(),
            style,
        }
    }

    #[inline]
    pub fn write(
        &self,
        cells: &[Cell],
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        let start = out.len();
        for Member {
            label,
            label_length,
            field,
            position,
        } in &self.members
        {
            let cell = cells[*position];
            if !(self.style.omit_null_fields && cell.is_null()) {
                let label_end = out.len() + label_length;
                label.iter().for_each(|block| out.extend_from_slice(block));
                out.truncate(label_end);
                self.style
                    .write(cell, &field.ty, arena, out)
                    .map_err(|error| error.within(format_args!("column `{}`", field.name)))?;
            }
        }
        match out.get_mut(start) {
            Some(first_comma) => *first_comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
        Ok(())
    }
}
