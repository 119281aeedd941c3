//! What every stage uses: errors, texts with places in them, versions and names.

pub mod diagnostic;
pub mod error;
pub mod generated;
pub mod identifier;
pub mod source;
pub mod version;
