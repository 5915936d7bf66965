//! Options: each declared once, and set by the job, a settings file, the environment or `--set`.

mod declaration;
mod layers;
mod mistake;
mod options;

pub use declaration::{FromOption, Kind, Opt, Vocabulary};
pub use layers::{Layers, read_text};
pub use mistake::{Mistake, Place, nearest};
pub use options::{Options, Origin, Setting, environment_name};
