//! What resolving one entry needs to know of the header and of the others.

use super::names::Names;
use crate::base::diagnostic::Reporter;
use crate::base::source::At;
use crate::base::version::Version;
use crate::input::header::declarations::Header;
use crate::input::spec::entry::Entry;
use crate::model::attribute::TestedOn;
use crate::model::types::EnumType;
use std::rc::Rc;

pub struct Resolver<'a> {
    pub header: &'a Header,
    pub entries: &'a [Entry],
    pub tested_on: Option<&'a TestedOn>,
    pub report: Reporter<'a>,
    pub names: Names<'a>,
    pub enums: Vec<Rc<EnumType>>,
}

impl Resolver<'_> {
    pub fn check_device_attribute(&mut self, name: &At<String>) {
        let known = self.header.constants("CUdevice_attribute").iter().map(|it| it.name.as_str());
        if known.clone().all(|known| known != name.value) {
            self.report.unknown(&name.span, "device attribute", &name.value, known);
        }
    }
}

pub fn check_since(since: &At<Version>, header: &Header, report: &mut Reporter) {
    if since.value < Version::FIRST {
        report.error(
            &since.span,
            format!("CUDA {} had no launch attributes", since.value),
            format!("write \"{}\" for that or anything earlier", Version::FIRST),
        );
    } else if since.value > header.version {
        let hint = format!("the header of CUDA {} already has it", header.version);
        report.error(&since.span, format!("CUDA {} is later than the header", since.value), hint);
    }
}
