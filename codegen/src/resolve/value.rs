//! Matches a value type of the spec to the C member that holds it.

use super::Resolver;
use super::names::{TYPES, check_snake_case};
use crate::header::{CType, VALUE_UNION};
use crate::model::{Field, Kind, Leaf, Shape};
use crate::source::At;
use crate::spec::{Literal, Value};

/// Somewhere in an attribute's native value.
pub struct Place {
    c_path: Vec<String>,
    rust_path: Vec<String>,
    ty: String,
}

impl Place {
    pub fn union() -> Self {
        Self { c_path: Vec::new(), rust_path: Vec::new(), ty: VALUE_UNION.to_owned() }
    }

    /// Every function attribute is an `int`.
    pub fn function() -> Self {
        Self { ty: "i32".to_owned(), ..Self::union() }
    }

    pub fn is_function(&self) -> bool {
        self.c_path.is_empty()
    }
}

impl Resolver<'_> {
    pub(super) fn member(&mut self, parent: &Place, name: &At<String>) -> Option<Place> {
        let members = self.header.members(&parent.ty);
        let Some(member) = members.iter().find(|member| member.name == name.value) else {
            self.report.unknown(
                &name.span,
                "member",
                &name.value,
                members.iter().map(|member| member.name.as_str()),
            );
            return None;
        };
        let extend = |path: &[String], name: &String| [path, std::slice::from_ref(name)].concat();
        Some(Place {
            c_path: extend(&parent.c_path, &member.name),
            rust_path: extend(&parent.rust_path, &member.rust_name),
            ty: member.ty.clone(),
        })
    }

    pub(super) fn shape(&mut self, value: &Value, place: &Place) -> Option<Shape> {
        let kind = value.kind.as_ref()?;
        match kind.value.as_str() {
            "struct" if self.header.is_struct(&place.ty) => self.structure(value, place),
            "output" | "zero" => {
                self.report.error(
                    &kind.span,
                    format!("only a field can have type `{}`", kind.value),
                    "describe what the caller sets",
                );
                None
            }
            _ => self.leaf(value, place).map(Shape::Single),
        }
    }

    fn structure(&mut self, value: &Value, place: &Place) -> Option<Shape> {
        let rust = value.rust.as_ref()?;
        self.names.claim_camel_case(TYPES, rust, &mut self.report);
        self.names.claim(&rust.value, "new", &rust.span, &mut self.report);
        let mut fields: Vec<Field> = value
            .fields
            .iter()
            .filter_map(|(name, field)| self.field(&rust.value, name, field, place))
            .collect();
        let members = self.header.members(&place.ty);
        for member in members {
            let mut holders = value
                .fields
                .iter()
                .filter_map(|(_, field)| field.member.as_ref())
                .filter(|name| name.value == member.name);
            match (holders.next(), holders.next()) {
                (None, _) => {
                    let hint =
                        "add it to `fields`, with `type = \"zero\"` if users should not set it";
                    self.report.error(
                        &rust.span,
                        format!("member `{}` has no field in `{}`", member.name, rust.value),
                        hint,
                    );
                }
                (_, Some(second)) => self.report.error(
                    &second.span,
                    format!("member `{}` has two fields", member.name),
                    "keep one of them",
                ),
                _ => {}
            }
        }
        if fields.len() == members.len()
            && fields
                .iter()
                .all(|field| matches!(field.leaf.kind, Kind::Zero | Kind::Output { .. }))
        {
            self.report.error(
                &rust.span,
                format!("`{}` has no field to set", rust.value),
                "describe what the caller sets",
            );
        }
        fields.sort_by_key(|field| {
            members.iter().position(|member| Some(&member.name) == field.leaf.c_path.last())
        });
        Some(Shape::Struct { rust: rust.value.clone(), fields })
    }

    fn field(
        &mut self,
        owner: &str,
        name: &At<String>,
        value: &Value,
        parent: &Place,
    ) -> Option<Field> {
        let is_named = check_snake_case(name, &mut self.report)
            && self.names.claim(owner, &name.value, &name.span, &mut self.report);
        let place = self.member(parent, value.member.as_ref()?)?;
        let leaf = self.leaf(value, &place)?;
        if is_named && matches!(leaf.kind, Kind::Output { .. }) {
            self.names.claim("Launched", &name.value, &name.span, &mut self.report);
        }
        let default = value.default.as_ref().and_then(|default| self.default(default, &leaf));
        Some(Field { name: name.value.clone(), doc: value.doc.clone(), default, leaf })
    }

    fn leaf(&mut self, value: &Value, place: &Place) -> Option<Leaf> {
        let written = value.kind.as_ref()?;
        let c_type = self.header.classify(&place.ty);
        let is_address = matches!(c_type, CType::Pointer(_) | CType::Int("u64"));
        let is_event = c_type == self.header.classify("CUevent") && is_address;
        let kind = match (written.value.as_str(), &c_type) {
            ("flag", CType::Int(_)) => Kind::Flag,
            ("int", CType::Int(ty)) => Kind::Int(self.int(value, ty, place.is_function())?),
            ("float", CType::Float(ty)) => self.float(value, ty)?,
            ("enum", CType::Enum(ty)) => self.enum_use(value, Some(ty))?,
            ("enum", _) if place.is_function() => self.enum_use(value, None)?,
            ("dimensions", _) if self.header.is_dimensions(&place.ty) => {
                Kind::Dimensions { example: self.dimensions(value.example.as_ref())? }
            }
            ("event", _) if is_event => Kind::Event,
            ("pointer", _) if is_address && !is_event => Kind::Pointer,
            ("output", _) if is_address => {
                let rust = value.rust.as_ref()?;
                self.names.claim_camel_case(TYPES, rust, &mut self.report);
                Kind::Output { rust: rust.value.clone() }
            }
            ("zero", _) => Kind::Zero,
            ("struct", _) if self.header.is_struct(&place.ty) => {
                self.report.error(
                    &written.span,
                    "a struct cannot hold a struct",
                    "a field has any other type",
                );
                return None;
            }
            _ => {
                let holder = place
                    .c_path
                    .last()
                    .map_or("a function attribute".to_owned(), |name| format!("member `{name}`"));
                let hint = match self.header.natural_type(&place.ty) {
                    Some(natural) => format!("did you mean `{natural}`?"),
                    None => "no value type of the spec fits that member yet".to_owned(),
                };
                self.report.error(
                    &written.span,
                    format!(
                        "{holder} is a `{}`, which cannot hold type `{}`",
                        place.ty, written.value
                    ),
                    hint,
                );
                return None;
            }
        };
        let native = match (&kind, c_type) {
            (Kind::Dimensions { .. }, _) => "u32".to_owned(),
            (_, CType::Int(ty) | CType::Float(ty)) => ty.to_owned(),
            (_, CType::Enum(ty)) => format!("sys::{ty}"),
            _ => "*mut ()".to_owned(),
        };
        Some(Leaf {
            c_path: place.c_path.clone(),
            rust_path: place.rust_path.clone(),
            native,
            kind,
        })
    }

    fn enum_use(&mut self, value: &Value, c_type: Option<&str>) -> Option<Kind> {
        let rust = value.rust.as_ref()?;
        let Some(declared) = self.enums.iter().find(|declared| declared.rust == rust.value) else {
            // With `variants`, its declaration has been reported already.
            if value.variants.is_none() {
                self.report.unknown(
                    &rust.span,
                    "enum without `variants`",
                    &rust.value,
                    self.enums.iter().map(|declared| declared.rust.as_str()),
                );
            }
            return None;
        };
        if let Some(c_type) = c_type.filter(|c_type| *c_type != declared.c_type) {
            let message = format!(
                "`{}` stands for `{}`, and this member is a `{c_type}`",
                rust.value, declared.c_type
            );
            self.report.error(&rust.span, message, "declare another enum, with its own `variants`");
        }
        let names = || declared.variants.iter().map(|variant| variant.name.as_str());
        for At { value, span } in
            value.refuse.iter().filter(|refused| names().all(|name| name != refused.value))
        {
            self.report.unknown(span, "variant", value, names());
        }
        let refused: Vec<String> = names()
            .filter(|name| value.refuse.iter().any(|refused| refused.value == *name))
            .map(String::from)
            .collect();
        if let Some(last) = value.refuse.last().filter(|_| refused.len() == declared.variants.len())
        {
            self.report.error(&last.span, "every variant is refused", "leave at least one");
        }
        Some(Kind::Enum { rust: rust.value.clone(), refused })
    }

    fn dimensions(&mut self, written: Option<&At<Literal>>) -> Option<[u32; 3]> {
        let Some(At { value, span }) = written else { return Some([1; 3]) };
        let axis = |axis: &Literal| match axis {
            Literal::Int(length @ 1..) => u32::try_from(*length).ok(),
            _ => None,
        };
        let axes = match value {
            Literal::List(axes) => axes
                .iter()
                .map(axis)
                .collect::<Option<Vec<_>>>()
                .and_then(|axes| axes.try_into().ok()),
            _ => None,
        };
        if axes.is_none() {
            self.report.error(
                span,
                "these are no dimensions",
                "write three positive integers, such as `[2, 1, 1]`",
            );
        }
        axes
    }

    /// A field's default, as a Rust expression.
    fn default(&mut self, default: &At<Literal>, leaf: &Leaf) -> Option<String> {
        let expression = match (&leaf.kind, &default.value) {
            (Kind::Flag, Literal::Bool(flag)) => Some(flag.to_string()),
            (Kind::Int(int), Literal::Int(number))
                if (int.range[0]..=int.range[1]).contains(number) =>
            {
                Some(match &int.named {
                    Some(named) => format!("{}::{}({number})", named.rust, named.other.0),
                    None => number.to_string(),
                })
            }
            (Kind::Int(int), Literal::Text(name)) => {
                let named = int
                    .named
                    .as_ref()
                    .filter(|named| named.names.iter().any(|known| known.name == *name));
                named.map(|named| format!("{}::{name}", named.rust))
            }
            (Kind::Float { range, .. }, literal) => {
                super::number::float_within(literal, *range, &leaf.native)
                    .map(|number| format!("{number:?}"))
            }
            (Kind::Enum { rust, refused }, Literal::Text(name)) if !refused.contains(name) => {
                let mut variants =
                    self.enums.iter().filter(|ty| ty.rust == *rust).flat_map(|ty| &ty.variants);
                variants.any(|variant| variant.name == *name).then(|| format!("{rust}::{name}"))
            }
            (Kind::Dimensions { .. }, _) => {
                return self
                    .dimensions(Some(default))
                    .map(|[x, y, z]| format!("Dim3::new({x}, {y}, {z})"));
            }
            (Kind::Pointer, Literal::Int(0)) => Some("DevicePointer(0)".to_owned()),
            _ => None,
        };
        if expression.is_none() {
            let hint = "write a flag, a number in range or a variant's name, as the type has it; events and outputs have no default";
            self.report.error(&default.span, "the default is no valid value of this field", hint);
        }
        expression
    }
}
