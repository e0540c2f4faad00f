//! Commands and replies that upstream's generated code encoded, with the values that went in.

use std::collections::{BTreeSet, VecDeque};
use std::fs;

use despina_neptune::{Options, WireVersion};
use despina_test_support::{Canvas, TestGuest, from_hex, reference_data, to_words};
use despina_wire::neptune::calls::{self, Visitor};
use despina_wire::neptune::{Call, CommandType, Guid, HResult, Reader, Sink, ValueKind, Wire};
use serde_json::Value;
use zerocopy::{FromBytes, IntoBytes};

const HEADER_SIZE: usize = 24;

fn cases(file: &str) -> Option<Vec<Value>> {
    let text = fs::read_to_string(reference_data()?.join(file)).unwrap();
    Some(
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
    )
}

fn bytes(case: &Value, key: &str) -> Option<Vec<u8>> {
    case[key].as_str().map(from_hex)
}

fn kind(case: &Value) -> CommandType {
    CommandType(to_words(&bytes(case, "cmd").unwrap())[0])
}

/// The recorded numbers and strings, in order. An encoding is checked by using them up.
struct Expected(VecDeque<Value>, String);

impl Expected {
    fn check(name: &str, values: &[&Value], encode: impl FnOnce(&mut Self)) {
        let mut expected = Self(VecDeque::new(), name.to_owned());
        for value in values.iter() {
            expected.add(value);
        }
        encode(&mut expected);
        assert!(expected.0.is_empty(), "{name} leaves out {:?}", expected.0);
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => {
                for item in items.iter() {
                    self.add(item);
                }
            }
            Value::Object(fields) => {
                for (name, field) in fields.iter() {
                    match name.as_str() {
                        // Its elements have no encoding, so their number is all there is.
                        "pInitialData" => self.0.push_back(
                            field
                                .as_array()
                                .map_or(field.is_object().into(), Vec::len)
                                .into(),
                        ),
                        _ => self.add(field),
                    };
                }
            }
            Value::Null => {}
            Value::String(text) if text.is_empty() => {}
            scalar => self.0.push_back(scalar.clone()),
        }
    }

    fn take(&mut self) -> Value {
        self.0
            .pop_front()
            .unwrap_or_else(|| panic!("{} has more values than were recorded", self.1))
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "the protocol drops the fraction of a float that is returned"
    )]
    fn integer(&mut self, bytes: &[u8]) {
        let recorded = self.take();
        let recorded = recorded
            .as_i64()
            .or(recorded.as_f64().map(|float| float as i64))
            .unwrap();
        assert_eq!(bytes, &recorded.as_bytes()[..bytes.len()], "{}", self.1);
    }
}

impl Sink for Expected {
    fn put(&mut self, leaf: ValueKind, bytes: &[u8]) {
        let utf16 = |text: &str| {
            text.encode_utf16()
                .chain([0])
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        };
        match leaf {
            ValueKind::Count => {}
            ValueKind::Integer => self.integer(bytes),
            ValueKind::Float => {
                assert_eq!(
                    self.take().as_f64(),
                    Some(f32::read_from_bytes(bytes).unwrap().into()),
                    "{}",
                    self.1
                )
            }
            ValueKind::Guid => assert_eq!(
                self.take(),
                format!("{:?}", Guid::read_from_bytes(bytes).unwrap()),
                "{}",
                self.1
            ),
            ValueKind::Utf16 => {
                for unit in bytes.chunks(2) {
                    self.integer(unit);
                }
            }
            ValueKind::Text if bytes.len() <= 1 => {}
            ValueKind::Text => assert_eq!(
                self.take().as_str().unwrap().as_bytes(),
                &bytes[..bytes.len() - 1],
                "{}",
                self.1
            ),
            ValueKind::Bytes if bytes.is_empty() => {}
            ValueKind::Bytes => match self.0.pop_front_if(|value| value.is_string()) {
                Some(Value::String(text)) => assert!(
                    utf16(&text) == bytes || from_hex(&text) == bytes,
                    "{}",
                    self.1
                ),
                _ => {
                    for byte in bytes.chunks(1) {
                        self.integer(byte);
                    }
                }
            },
        }
    }
}

fn encoded<'a>(value: &impl Wire<'a>) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

struct Check<'a> {
    case: &'a Value,
    /// The bodies of the command as it was recorded, with dirty padding, and from a later
    /// generator.
    bodies: &'a [Vec<u32>],
}

impl<'a> Visitor<'a> for Check<'a> {
    type Output = ();

    fn visit<C: Call<'a>>(self) {
        let Self { case, bodies } = self;
        let name = format!("{} ({})", case["name"], case["case"]);
        assert!(
            case["name"]
                .as_str()
                .unwrap()
                .ends_with(C::NAME.split_once('.').unwrap().1),
            "{name} is {}",
            C::NAME
        );
        assert_eq!(C::GUEST_WAITS, case["mode"] == "sync", "{name}");
        for body in bodies {
            let mut reader = Reader::new(body);
            let call = C::decode(&mut reader).unwrap_or_else(|error| panic!("{name}: {error}"));
            assert!(reader.rest().is_empty(), "{name} is not read to its end");
            Expected::check(&name, &[&case["args"]], |expected| call.encode(expected));
            assert_eq!(encoded(&call), bodies[0].as_bytes(), "{name}");
        }
        let recorded = bytes(case, "reply").unwrap();
        let reply = <C::Reply>::decode(&mut Reader::new(&to_words(&recorded[4..]))).unwrap();
        Expected::check(&name, &[&case["ret"], &case["out"]], |expected| {
            reply.encode(expected)
        });
        assert_eq!(
            [C::TYPE.as_bytes(), &encoded(&reply)].concat(),
            recorded,
            "the reply of {name}"
        );
    }
}

#[test]
fn every_case_decodes_to_its_values_and_encodes_its_reply_or_is_refused() {
    check_cases("vectors.jsonl");
}

#[test]
fn so_does_every_case_of_direct3d_12() {
    check_cases("vectors-d3d12.jsonl");
}

fn check_cases(file: &str) {
    let Some(cases) = cases(file) else {
        return;
    };
    let mut served = (0, BTreeSet::new());
    let mut refused = (0, BTreeSet::new());
    for case in &cases {
        let forms = ["cmd", "cmd_dirty", "cmd_later"]
            .iter()
            .filter_map(|key| bytes(case, key));
        let bodies: Vec<_> = forms
            .map(|command| to_words(&command[HEADER_SIZE..]))
            .collect();
        let is_checked = calls::visit(
            kind(case),
            Check {
                case,
                bodies: &bodies,
            },
        )
        .is_some();
        let is_refused = calls::refusal(kind(case)).is_some();
        assert!(
            is_checked || is_refused,
            "{} is neither described nor refused",
            case["name"]
        );
        let (count, names) = if is_refused {
            &mut refused
        } else {
            &mut served
        };
        *count += 1;
        names.insert(kind(case));
    }
    let counts =
        [served, refused].map(|(count, names)| format!("{count} cases of {} calls", names.len()));
    println!(
        "{file}: {} conform, and {} are refused",
        counts[0], counts[1]
    );
}

#[test]
fn a_live_host_answers_every_case_within_the_guests_window_and_carries_on() {
    let Some(cases) = cases("vectors.jsonl").zip(cases("vectors-d3d12.jsonl")) else {
        return;
    };
    let mut options = Options::default();
    options.wire_version = WireVersion::V1;
    let mut canvas = Canvas::new(&TestGuest::with_d3d12(options));
    for case in cases.0.iter().chain(&cases.1) {
        let mut command = bytes(case, "cmd").unwrap();
        // A guest sends as many bytes as its header says, even where that is too many.
        command.resize(to_words(&command)[4] as usize, 0xcd);
        let window = case["reply_capacity"]
            .as_u64()
            .unwrap_or(8)
            .try_into()
            .unwrap();
        let reply = canvas
            .device
            .ring
            .exchange(&command, window)
            .unwrap_or_else(|error| panic!("{}: {error}", case["name"]));
        if let (Some(refusal), "fail") =
            (calls::refusal(kind(case)), case["case"].as_str().unwrap())
        {
            assert_eq!(HResult(reply[0]), refusal.result, "{}", case["name"]);
        }
    }
    canvas.assert_healthy();
}
