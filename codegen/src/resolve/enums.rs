//! Resolves the enums that entries declare.

use super::names::TYPES;
use super::{Resolver, check_since};
use crate::header::{CType, VALUE_UNION};
use crate::model::{EnumType, EnumVariant};
use crate::source::At;
use crate::spec::{Entry, Family, Value, Variant};
use crate::version::Version;

impl Resolver<'_> {
    pub(super) fn declare_enums(&mut self, entry: &Entry) {
        let since = entry.since.as_ref().map_or(Version::FIRST, |since| since.value);
        let ty = self.type_of(VALUE_UNION, &entry.value);
        self.declare_enum(
            &entry.value,
            ty.as_deref().filter(|_| entry.family == Family::Launch),
            since,
        );
        for (_, field) in &entry.value.fields {
            self.declare_enum(
                field,
                ty.as_ref().and_then(|ty| self.type_of(ty, field)).as_deref(),
                since,
            );
        }
    }

    fn type_of(&self, record: &str, value: &Value) -> Option<String> {
        let name = &value.member.as_ref()?.value;
        Some(self.header.members(record).iter().find(|member| member.name == *name)?.ty.clone())
    }

    fn declare_enum(&mut self, value: &Value, member_type: Option<&str>, since: Version) {
        let (Some("enum"), Some(rust), Some(written)) =
            (value.kind.as_ref().map(|kind| kind.value.as_str()), &value.rust, &value.variants)
        else {
            return;
        };
        self.names.claim_camel_case(TYPES, rust, &mut self.report);
        // A function attribute is a plain `int` in C, so only its constants tell which enum it is.
        let of_constants = || {
            written
                .iter()
                .find_map(|variant| self.header.find_constant(&variant.stands_for.as_ref()?.value))
        };
        let c_type = match member_type.map(|ty| self.header.classify(ty)) {
            Some(CType::Enum(c_type)) => c_type,
            _ => match of_constants() {
                Some((c_type, _)) => c_type.to_owned(),
                None => {
                    return self.report.error(
                        &rust.span,
                        "no variant is a constant of the header",
                        "give each variant the `id` of its C constant",
                    );
                }
            },
        };
        if rust.value == c_type {
            let hint = "the C name becomes an alias; choose another";
            self.report.error(&rust.span, format!("`{c_type}` is the enum's name in C"), hint);
        }
        let mut variants: Vec<EnumVariant> = Vec::new();
        for variant in written {
            self.names.claim_camel_case(&rust.value, &variant.name, &mut self.report);
            let Some(resolved) = self.variant(variant, &c_type, since) else { continue };
            match variants.iter().find(|earlier| earlier.value == resolved.value) {
                Some(earlier) => {
                    let message =
                        format!("`{}` and `{}` are the same value", earlier.name, resolved.name);
                    self.report.error(&variant.name.span, message, "keep one of them");
                }
                None => variants.push(resolved),
            }
        }
        for constant in self.header.real_constants(&c_type) {
            if !variants.iter().any(|variant| variant.value == constant.value) {
                let hint = "add it to `variants`; `cargo xtask upgrade` drafts it";
                self.report.error(
                    &rust.span,
                    format!("`{}` has no variant in `{}`", constant.name, rust.value),
                    hint,
                );
            }
        }
        variants.sort_by_key(|variant| variant.value);
        self.enums.push(EnumType {
            rust: rust.value.clone(),
            c_type,
            doc: value.doc.clone(),
            variants,
        });
    }

    fn variant(
        &mut self,
        variant: &Variant,
        c_type: &str,
        entry_since: Version,
    ) -> Option<EnumVariant> {
        if let Some(since) = &variant.since {
            check_since(since, self.header, &mut self.report);
        }
        let At { value: id, span } = variant.stands_for.as_ref()?;
        let constants = self.header.constants(c_type);
        let Some(constant) = constants.iter().find(|constant| constant.name == *id) else {
            self.report.unknown(
                span,
                "enum value",
                id,
                constants.iter().map(|constant| constant.name.as_str()),
            );
            return None;
        };
        if i32::try_from(constant.value).is_err() {
            let hint =
                "C compilers disagree about such an enum, so it cannot be an attribute's value";
            self.report.error(span, format!("`{id}` does not fit an `int`"), hint);
        }
        Some(EnumVariant {
            name: variant.name.value.clone(),
            id: id.clone(),
            value: constant.value,
            since: variant.since.as_ref().map_or(entry_since, |since| since.value),
            doc: variant.doc.clone(),
        })
    }
}
