//! Resolves what an entry says about the attribute as a whole.

use super::names::check_snake_case;
use super::value::Place;
use super::{Resolver, check_since};
use crate::header::{Constant, VALUE_UNION};
use crate::model::{Attribute, Kind, Scopes, Shape, bounds_of};
use crate::source::At;
use crate::spec::{Entry, Family};
use heck::ToUpperCamelCase;

impl<'a> Resolver<'a> {
    pub(super) fn attribute(&mut self, entry: &Entry) -> Option<Attribute> {
        let earlier = self.entries.iter().take_while(|other| !std::ptr::eq(*other, entry));
        if let Some(first) = earlier.clone().find(|other| other.id.value == entry.id.value) {
            let hint = format!(
                "line {} has it already; remove one entry",
                self.report.line_of(&first.id.span)
            );
            self.report.error(&entry.id.span, format!("duplicate id `{}`", entry.id.value), hint);
            return None;
        }
        let id = self.id(entry);
        if let Some(member) = &entry.value.member {
            let shares_it = |other: &&Entry| {
                other.value.member.as_ref().is_some_and(|other| other.value == member.value)
            };
            self.check_pairing(id, member, earlier.clone().find(shares_it));
        }
        if let Some(since) = &entry.since {
            check_since(since, self.header, &mut self.report);
        }
        let scopes = self.scopes(entry);
        let name = self.claim_names(entry, scopes);
        let example_with = self.companions(entry);
        let place = match entry.family {
            Family::Launch => self.member(&Place::union(), entry.value.member.as_ref()?)?,
            Family::Function => Place::function(),
        };
        let shape = self.shape(&entry.value, &place)?;
        Some(Attribute {
            family: entry.family,
            id: entry.id.value.clone(),
            unset: entry.unset.as_ref().and_then(|unset| self.unset(unset, &shape)),
            number: id?.value,
            name,
            doc: entry.value.doc.clone(),
            scopes,
            since: entry.since.as_ref()?.value,
            min_compute: entry.min_compute,
            min_kernel_target: entry.min_kernel_target,
            hint: entry.hint,
            droppable: entry.hint || entry.droppable,
            example_with,
            driver_refuses: entry.driver_refuses.clone(),
            shape,
        })
    }

    fn id(&mut self, entry: &Entry) -> Option<&'a Constant> {
        let ids = self.header.real_constants(entry.family.id_type());
        let id = ids.iter().find(|id| id.name == entry.id.value).copied();
        if id.is_none() {
            self.report.unknown(
                &entry.id.span,
                "id",
                &entry.id.value,
                ids.iter().map(|id| id.name.as_str()),
            );
        }
        id
    }

    fn check_pairing(
        &mut self,
        id: Option<&Constant>,
        member: &At<String>,
        shared_with: Option<&Entry>,
    ) {
        let header = self.header;
        let Some(id) = id
            .filter(|_| header.members(VALUE_UNION).iter().any(|known| known.name == member.value))
        else {
            return;
        };
        let hint = match header.member_of(id) {
            Some(paired) if paired.name == member.value => return,
            Some(paired) => {
                format!("did you mean `{}`? The header pairs the id with that", paired.name)
            }
            None => {
                let ids = header.constants(Family::Launch.id_type());
                let owner = ids.iter().find(|other| {
                    header.member_of(other).is_some_and(|paired| paired.name == member.value)
                });
                let Some(owner) =
                    owner.map(|id| &id.name).or(shared_with.map(|entry| &entry.id.value))
                else {
                    return;
                };
                format!("that member belongs to `{owner}`")
            }
        };
        self.report.error(
            &member.span,
            format!("`{}` is not the member of `{}`", member.value, id.name),
            hint,
        );
    }

    fn scopes(&mut self, entry: &Entry) -> Scopes {
        let find = |name: &str| entry.scopes.iter().find(|scope| scope.value == name);
        if let (Some(_), Some(capture)) = (find("launch"), find("capture")) {
            self.report.error(
                &capture.span,
                "`capture` means launches under capture only",
                "remove it or `launch`",
            );
        }
        Scopes {
            launch: find("launch").or(find("capture")).is_some(),
            capture_only: find("capture").is_some(),
            stream: find("stream").is_some(),
            node: find("node").is_some(),
            function: entry.writable,
        }
    }

    /// Takes every name that the attribute's own leads to.
    fn claim_names(&mut self, entry: &Entry, scopes: Scopes) -> String {
        let name = name_of(entry);
        if !check_snake_case(&name, &mut self.report) {
            return name.value;
        }
        let (variant, get, set) = (
            name.value.to_upper_camel_case(),
            format!("get_{}", name.value),
            format!("set_{}", name.value),
        );
        let is_launch = entry.family == Family::Launch;
        let names = [
            (is_launch, "Attribute", &variant),
            (!is_launch, "FunctionAttribute", &variant),
            (scopes.launch, "LaunchConfig", &name.value),
            (scopes.launch, "LaunchConfig", &get),
            (scopes.stream, "BorrowedStream", &get),
            (scopes.stream, "BorrowedStream", &set),
            (scopes.node, "KernelNode", &get),
            (scopes.node, "KernelNode", &set),
            (!is_launch, "Function", &get),
            (scopes.function, "Function", &set),
        ];
        // One collision is enough to tell: the rest would repeat it.
        names.iter().filter(|(applies, ..)| *applies).all(|(_, owner, derived)| {
            self.names.claim(owner, derived, &name.span, &mut self.report)
        });
        name.value
    }

    fn companions(&mut self, entry: &Entry) -> Vec<String> {
        if entry.example_with.is_empty() {
            return Vec::new();
        }
        let is_companion = |other: &&Entry| {
            !std::ptr::eq(*other, entry) && other.scopes.iter().any(|scope| scope.value == "launch")
        };
        let known: Vec<String> =
            self.entries.iter().filter(is_companion).map(|other| name_of(other).value).collect();
        for At { value, span } in
            entry.example_with.iter().filter(|name| !known.contains(&name.value))
        {
            self.report.unknown(span, "launch attribute", value, known.iter().map(String::as_str));
        }
        let mut names: Vec<String> =
            entry.example_with.iter().map(|name| name.value.clone()).collect();
        names.sort();
        names
    }

    fn unset(&mut self, unset: &At<i128>, shape: &Shape) -> Option<i128> {
        let is_a_value = match shape {
            Shape::Single(leaf) => match &leaf.kind {
                Kind::Dimensions { .. } => unset.value != 0,
                Kind::Enum { rust, .. } => {
                    let mut variants =
                        self.enums.iter().filter(|ty| ty.rust == *rust).flat_map(|ty| &ty.variants);
                    i32::try_from(unset.value).is_err()
                        || variants.any(|variant| variant.value == unset.value)
                }
                Kind::Int(int) if int.named.is_none() => {
                    let within = |[min, max]: [i128; 2]| (min..=max).contains(&unset.value);
                    within(int.range) || !within(bounds_of(&leaf.native))
                }
                _ => true,
            },
            Shape::Struct { .. } => true,
        };
        if is_a_value {
            let hint = "it must fit the C type and be no valid value: 0 for dimensions, or a number outside an enum or a range";
            self.report.error(
                &unset.span,
                format!("{} cannot stand for unset here", unset.value),
                hint,
            );
        }
        Some(unset.value)
    }
}

fn name_of(entry: &Entry) -> At<String> {
    entry.name.clone().unwrap_or_else(|| At {
        value: entry.family.default_name(&entry.id.value),
        span: entry.id.span.clone(),
    })
}
