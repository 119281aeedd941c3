//! The back ends, each of which turns the model into the text of one kind of output.

pub mod api;
mod c_oracle;
mod docs;
mod markdown;
mod prose;
pub mod rust;
mod samples;
mod schema;
mod template;

use crate::base::error::Result;
use crate::base::generated::Files;
use crate::bindings::Bindings;
use crate::model::attribute::Model;

/// Every generated file. The Rust is not yet formatted.
pub fn files(model: &Model, bindings: &Bindings) -> Result<Files> {
    let mut files = rust::files(model, bindings)?;
    files.extend(c_oracle::files(model)?);
    files.extend(docs::files(model)?);
    files.extend(api::files(model, bindings));
    files.extend(schema::files());
    Ok(files)
}
