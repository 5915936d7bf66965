use std::sync::Arc;

use super::columns::Labels;
use crate::format::decoded::DiscoveredSchema;
use crate::format::json::JsonReader;
use crate::value::{Arena, Cell};

/// How the rows of some events are read.
#[derive(Debug)]
pub struct RowLayout {
    /// None is the table that the job declares.
    pub discovered: Option<Arc<DiscoveredSchema>>,
    pub reader: JsonReader,
    /// The ENUM and SET columns, by their position.
    pub labels: Vec<(usize, Labels)>,
}

impl RowLayout {
    pub fn declared(reader: JsonReader) -> Self {
        Self {
            discovered: None,
            reader,
            labels: Vec::new(),
        }
    }

    /// Replaces the numbers of ENUM and SET values by their labels.
    pub fn spell_labels(&self, cells: &mut [Cell], arena: &mut Arena) {
        for (position, labels) in &self.labels {
            if let Cell::Text(number) = cells[*position]
                && let Some(label) = labels.spell(arena.text(number))
            {
                cells[*position] = arena.add_text(&label);
            }
        }
    }
}
