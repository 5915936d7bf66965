use super::{ArenaRange, Cell, RecordError};

/// Holds the text, bytes and nested values of a batch's cells, so that none needs an allocation of its own.
#[derive(Clone, Debug, Default)]
pub struct Arena {
    text: String,
    bytes: Vec<u8>,
    cells: Vec<Cell>,
    scratch: Vec<u8>,
    /// The most that it and the rows that point into it may take.
    limit: Option<usize>,
    /// The bytes of finished rows and chunks that count against the limit.
    outside_bytes: usize,
    peak_bytes: usize,
}

impl Arena {
    /// The most that an expression may make of one value.
    pub const MAX_VALUE_BYTES: usize = 64 << 20;

    pub fn with_limit(text_capacity: usize, limit: usize) -> Self {
        Self {
            text: String::with_capacity(text_capacity),
            limit: Some(limit),
            ..Self::default()
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    /// Whatever makes rows or values grow asks this as it goes, with the bytes that it holds outside the arena.
    /// After an error the arena is overfull for good: the result is incomplete, and the work is to be done in parts.
    #[inline]
    pub fn check_room(&mut self, growing_bytes: usize) -> Result<(), RecordError> {
        self.peak_bytes = self
            .peak_bytes
            .max(self.size() + self.outside_bytes + growing_bytes);
        if self.is_overfull() {
            return Err(RecordError::too_large("its rows are too large"));
        }
        Ok(())
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.peak_bytes > self.limit()
    }

    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }

    /// Counts rows that are finished and kept.
    pub fn count_outside(&mut self, bytes: usize) {
        self.outside_bytes += bytes;
    }

    pub fn forget_outside(&mut self, bytes: usize) {
        self.outside_bytes -= bytes;
    }

    #[inline]
    pub fn text(&self, span: ArenaRange) -> &str {
        &self.text[span.range()]
    }

    #[inline]
    pub fn bytes(&self, span: ArenaRange) -> &[u8] {
        &self.bytes[span.range()]
    }

    #[inline]
    pub fn list(&self, span: ArenaRange) -> &[Cell] {
        &self.cells[span.range()]
    }

    #[inline]
    pub fn add_text(&mut self, text: &str) -> Cell {
        let start = self.text.len();
        self.text.push_str(text);
        Cell::Text(ArenaRange::new(start..self.text.len()))
    }

    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Cell {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        Cell::Bytes(ArenaRange::new(start..self.bytes.len()))
    }

    pub fn add_list(&mut self, cells: impl IntoIterator<Item = Cell>) -> Cell {
        let start = self.cells.len();
        self.cells.extend(cells);
        Cell::List(ArenaRange::new(start..self.cells.len()))
    }

    /// A list of NULLs, to be filled with [`Self::set`] by a caller whose items need the arena too.
    pub fn add_nulls(&mut self, len: usize) -> ArenaRange {
        let start = self.cells.len();
        self.cells.resize(start + len, Cell::Null);
        ArenaRange::new(start..self.cells.len())
    }

    #[inline]
    pub fn set(&mut self, list: ArenaRange, index: usize, cell: Cell) {
        self.cells[list.range()][index] = cell;
    }

    /// Adds the text that `write` makes, which may read the arena meanwhile. What is not UTF-8 becomes U+FFFD.
    pub fn build_text(
        &mut self,
        write: impl FnOnce(&Self, &mut Vec<u8>) -> Result<(), RecordError>,
    ) -> Result<Cell, RecordError> {
        self.build(write, |arena, built| {
            match simdutf8::basic::from_utf8(built) {
                Ok(text) => arena.add_text(text),
                Err(_) => arena.add_text(&String::from_utf8_lossy(built)),
            }
        })
    }

    pub fn build_bytes(
        &mut self,
        write: impl FnOnce(&Self, &mut Vec<u8>) -> Result<(), RecordError>,
    ) -> Result<Cell, RecordError> {
        self.build(write, Self::add_bytes)
    }

    fn build(
        &mut self,
        write: impl FnOnce(&Self, &mut Vec<u8>) -> Result<(), RecordError>,
        add: impl FnOnce(&mut Self, &[u8]) -> Cell,
    ) -> Result<Cell, RecordError> {
        let mut built = std::mem::take(&mut self.scratch);
        built.clear();
        let written = write(self, &mut built).and_then(|()| self.make_room(built.len()));
        let cell = written.map(|()| add(self, &built));
        self.scratch = built;
        cell
    }

    /// Refuses a value that is too large. Call it before making one whose size the input decides.
    pub fn make_room(&self, bytes: usize) -> Result<(), RecordError> {
        if bytes > Self::MAX_VALUE_BYTES || self.size() > 1 << 30 {
            return Err(RecordError::too_large(
                "the value would be larger than the limit of 64 MiB",
            ));
        }
        Ok(())
    }

    /// Copies a cell of another arena into this one.
    pub fn import(&mut self, cell: Cell, from: &Self) -> Cell {
        match cell {
            Cell::Text(span) => self.add_text(from.text(span)),
            Cell::Bytes(span) => self.add_bytes(from.bytes(span)),
            Cell::List(span) => {
                let list = self.add_nulls(span.len());
                for (index, item) in from.list(span).iter().enumerate() {
                    let item = self.import(*item, from);
                    self.set(list, index, item);
                }
                Cell::List(list)
            }
            plain => plain,
        }
    }

    /// Whether two cells of one type are the same. Here NULL equals NULL.
    pub fn equal(&self, left: Cell, right: Cell) -> bool {
        match (left, right) {
            (Cell::Null, Cell::Null) => true,
            (Cell::Bool(a), Cell::Bool(b)) => a == b,
            (Cell::Int(a), Cell::Int(b)) | (Cell::Time(a), Cell::Time(b)) => a == b,
            (Cell::Float(a), Cell::Float(b)) => a == b,
            (Cell::Double(a), Cell::Double(b)) => a == b,
            (Cell::Decimal(a), Cell::Decimal(b)) => a == b,
            (Cell::Date(a), Cell::Date(b)) => a == b,
            (Cell::Timestamp(a), Cell::Timestamp(b)) => a == b,
            (Cell::Text(a), Cell::Text(b)) => self.text(a) == self.text(b),
            (Cell::Bytes(a), Cell::Bytes(b)) => self.bytes(a) == self.bytes(b),
            (Cell::List(a), Cell::List(b)) => {
                a.len() == b.len()
                    && self
                        .list(a)
                        .iter()
                        .zip(self.list(b))
                        .all(|(a, b)| self.equal(*a, *b))
            }
            _ => false,
        }
    }

    /// Whether two rows are the same in the columns of `key`.
    #[inline]
    pub fn same_key(&self, key: &[usize], left: &[Cell], right: &[Cell]) -> bool {
        key.iter()
            .all(|column| self.equal(left[*column], right[*column]))
    }

    /// The bytes in use.
    #[inline]
    pub fn size(&self) -> usize {
        self.text.len() + self.bytes.len() + size_of_val(self.cells.as_slice())
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.bytes.clear();
        self.cells.clear();
    }
}
