//! Bytes and files to Arrow batches, with a schema that is known only at run time.

mod batch;
mod dictionary;
pub mod file;
pub mod json;
mod refusal;
mod rows;
mod schema;
pub mod survey;
pub mod value;

pub use batch::{Batch, Categories, Values};
pub use refusal::{Reason, Refusal};
pub use schema::{Input, Schema, Type};
