//! Every call of Direct3D 11's, made on live objects with arguments that decode but are otherwise
//! arbitrary.

use std::collections::{HashMap, HashSet};

use despina_driver::neptune::Ring;
use despina_fuzz::{Rng, fuzz};
use despina_idl::model::{Api, Direction, Family, Interface, Method, Parameter, Shape};
use despina_test_support::{Canvas, TestGuest, shaders};
use despina_wire::neptune::transport::QueryInterface;
use despina_wire::neptune::{
    CommandType, Guid, HResult, Header, ObjectId, Sink, ValueKind, encode_command,
};
use zerocopy::IntoBytes;

const CALLS_PER_CASE: usize = 12_000;
const QUICK_CASES: u64 = 3;
const SHADERS: [&[u8]; 5] = [
    shaders::COVER,
    shaders::COLOUR,
    shaders::ARGUMENTS,
    shaders::GRID_HULL,
    shaders::GRID_DOMAIN,
];

struct Caller<'a> {
    api: &'a Api,
    random: Rng,
    ring: Ring,
    /// The ids that the host has confirmed, by each interface that they have.
    live: HashMap<&'a str, Vec<u64>>,
    offered: Vec<u64>,
}

fn iid(interface: &Interface) -> Guid {
    Guid::from_u128(
        u128::from_str_radix(&interface.com.as_ref().unwrap().guid.replace('-', ""), 16).unwrap(),
    )
}

impl<'a> Caller<'a> {
    fn interfaces(&self) -> impl Iterator<Item = &'a Interface> + use<'a> {
        self.api
            .interfaces
            .iter()
            .filter(|interface| interface.com.is_some() && interface.family() == Family::D3d11)
    }

    fn learn(&mut self, id: u64) {
        let new_id = ObjectId::NULL;
        if self.ring.request(
            ObjectId(id),
            &QueryInterface {
                iid: despina_wire::neptune::Interface::Unknown.iid(),
                new_id,
            },
        ) == Ok(HResult::OK)
        {
            for interface in self.interfaces() {
                if self.ring.request(
                    ObjectId(id),
                    &QueryInterface {
                        iid: iid(interface),
                        new_id,
                    },
                ) == Ok(HResult::OK)
                {
                    self.live.entry(&interface.name).or_default().push(id);
                }
            }
        }
    }

    fn object(&mut self, interface: &str) -> u64 {
        let wanted = if self.random.u8(..20) == 0 {
            "DeviceChild"
        } else {
            interface
        };
        self.live
            .get(wanted)
            .and_then(|ids| self.random.choice(ids))
            .copied()
            .unwrap_or(0)
    }

    /// Mostly what could be right, so that calls get past the checks.
    fn number(&mut self, name: &str) -> u32 {
        // A draw or a dispatch of billions is valid, and only slow.
        let may_be_huge = !name.contains("count") || name.contains("sample");
        match self.random.u8(..20) {
            0 if may_be_huge => *self
                .random
                .choice(&[u32::MAX, 1 << 31, (1 << 31) - 1, 1 << 16])
                .unwrap(),
            1 => self.random.u32(..40),
            _ if name.contains("width") || name == "height" => 16,
            _ if ["mip_levels", "array_size", "count", "depth"].contains(&name) => 1,
            2..12 => 0,
            _ => self.random.u32(..3),
        }
    }

    fn value(&mut self, name: &str, element: &str, bytes: &mut Vec<u8>) {
        let api = self.api;
        let word = if let Some(structure) = api.structure(element) {
            self.fields(&structure.fields, bytes);
            let selector = bytes.len()
                - if element.starts_with("DepthStencilView") {
                    8
                } else {
                    4
                };
            let names = structure.union.iter().flat_map(|union| {
                let dimensions = api
                    .enums
                    .iter()
                    .find(|set| set.name == structure.fields[1].element)
                    .unwrap();
                let selected = dimensions
                    .values
                    .iter()
                    .find(|(_, value)| value.as_bytes() == &bytes[selector..][..4]);
                union
                    .arms
                    .iter()
                    .filter(move |(arm, _)| selected.is_some_and(|(name, _)| name == arm))
                    .flat_map(|(_, names)| names)
            });
            return {
                for name in names.collect::<Vec<_>>() {
                    self.value(name, "u32", bytes);
                }
            };
        } else if let Some(set) = api.enums.iter().find(|set| set.name == element) {
            let likely = if element == "Format" {
                self.random
                    .choice([28, 87, 40, 41, 42, 0])
                    .filter(|_| self.random.bool())
            } else {
                None
            };
            let usual = (element == "Usage" && self.random.bool()).then_some(0);
            likely.or(usual).unwrap_or(if self.random.u8(..30) == 0 {
                self.number(name)
            } else {
                self.random.choice(&set.values).unwrap().1
            })
        } else if let Some(set) = api.flags.iter().find(|set| set.name == element) {
            let odds = if element == "BindFlags" { 4 } else { 12 };
            set.values
                .iter()
                .filter(|_| self.random.u8(..odds) == 0)
                .map(|(_, bits)| bits)
                .sum()
        } else {
            match element {
                "Guid" => {
                    return bytes.extend(
                        iid(self
                            .random
                            .choice(self.interfaces().collect::<Vec<_>>())
                            .unwrap())
                        .as_bytes(),
                    );
                }
                "str" | "wstr" => {
                    return bytes.extend([4, 0, u32::from_le_bytes(*b"AB\0\0")].as_bytes());
                }
                "u64" | "i64" | "Handle" | "EventToken" | "count" => {
                    return bytes.extend(u64::from(self.number(name)).as_bytes());
                }
                _ if api.is_interface(element) => {
                    return bytes.extend(self.object(element).as_bytes());
                }
                "f32" => self
                    .random
                    .choice([0.0, 0.5, 1.0, 16.0, -3.0, f32::NAN, f32::INFINITY])
                    .unwrap()
                    .to_bits(),
                _ => self.number(name),
            }
        };
        bytes.extend(word.as_bytes());
    }

    fn fields(&mut self, parameters: &[Parameter], bytes: &mut Vec<u8>) {
        let shader = self.random.choice(SHADERS).unwrap();
        let length = self.random.usize(..3);
        let is_a_count = |name: &str| {
            parameters
                .iter()
                .any(|it| it.shape == Shape::Counted(name.to_owned()))
        };
        for parameter in parameters.iter().filter(|it| it.is_in_command()) {
            let Parameter { name, element, .. } = parameter;
            let count = match parameter.shape {
                Shape::Value if parameter.direction != Direction::InOut => 1,
                Shape::Counted(_) if element == "u8" => {
                    bytes.put_count(shader.len());
                    bytes.put(ValueKind::Bytes, shader);
                    continue;
                }
                ref shape => {
                    let count = match shape {
                        Shape::Fixed(count) => *count as usize,
                        Shape::Counted(_) => length,
                        _ => 1,
                    };
                    let count = if self.random.u8(..15) == 0 && !matches!(shape, Shape::Fixed(_)) {
                        0
                    } else {
                        count
                    };
                    bytes.put_count(count);
                    count
                }
            };
            for _ in 0..count {
                match element.as_str() {
                    _ if parameter.is_new() => {
                        self.offered
                            .push(self.ring.process.new_id::<()>().erase().0);
                        bytes.extend(self.offered.last().unwrap().as_bytes());
                    }
                    "u64" if name == "bytecode_length" => bytes.put_count(shader.len()),
                    "u32" if is_a_count(name) && self.random.u8(..10) > 0 => {
                        bytes.extend(u32::try_from(length).unwrap().as_bytes())
                    }
                    _ => self.value(name, element, bytes),
                }
            }
        }
    }

    /// Returns whether there was an object to call it on.
    fn call(&mut self, interface: &Interface, method: &Method) -> bool {
        let object = ObjectId(self.object(&interface.name));
        let mut bytes = Vec::new();
        let header = Header {
            kind: CommandType(method.command_type),
            object,
            ..Header::default()
        };
        encode_command(&mut bytes, header, |bytes| {
            self.fields(&method.signature.as_ref().unwrap().parameters, bytes)
        });
        self.ring
            .exchange(&bytes, 1 << 16)
            .unwrap_or_else(|error| panic!("{}.{}: {error}", interface.name, method.name));
        // Getters would otherwise fill the lists with the same few objects.
        let is_worth_keeping = method.name.starts_with("Create")
            || method.name.starts_with("Finish")
            || self.random.u8(..20) == 0;
        for id in std::mem::take(&mut self.offered)
            .into_iter()
            .filter(|_| is_worth_keeping)
        {
            self.learn(id);
        }
        object != ObjectId::NULL
    }
}

fn make_calls(guest: &TestGuest, api: &Api, random: &mut Rng) -> HashSet<u32> {
    let canvas = Canvas::new(guest);
    let ids = [
        canvas.device.id.erase(),
        canvas.device.context.erase(),
        canvas.texture.id.erase(),
        canvas.view.erase(),
        canvas.constants.erase(),
    ];
    let mut caller = Caller {
        api,
        random: random.fork(),
        ring: canvas.device.ring,
        live: HashMap::new(),
        offered: Vec::new(),
    };
    for id in ids {
        caller.learn(id.0);
    }
    // What shaders do with arbitrary bindings is the Vulkan driver's affair, so nothing is drawn.
    // The others are slow.
    let is_left_out = |name: &str| {
        ["Draw", "Dispatch", "D3D11Create", "SetEventOnCompletion"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let calls: Vec<_> = api
        .calls()
        .filter(|(interface, _)| interface.family() == Family::D3d11)
        .filter(|(_, method)| method.signature.is_some() && !is_left_out(&method.name))
        .collect();
    let mut made = HashSet::new();
    let creations: Vec<_> = calls
        .iter()
        .copied()
        .filter(|(_, method)| method.name.starts_with("Create"))
        .collect();
    for _ in 0..CALLS_PER_CASE {
        let among = if caller.random.u8(..4) == 0 {
            &creations
        } else {
            &calls
        };
        let &(interface, method) = caller.random.choice(among).unwrap();
        made.extend(
            caller
                .call(interface, method)
                .then_some(method.command_type),
        );
    }
    caller.ring.process.end().unwrap();
    made
}

#[test]
fn fuzz_random_calls_end_no_context() {
    super::alone_on_lavapipe(|| {
        let guest = TestGuest::with_memory(1 << 30);
        let api = despina_idl::api();
        let mut bystander = Canvas::new(&guest);
        let mut made = HashSet::new();
        let mut cases = 0;
        fuzz(QUICK_CASES, |random| {
            made.extend(super::leaving_nothing(&guest, || {
                make_calls(&guest, &api, random)
            }));
            cases += 1;
        });
        assert!(
            cases < QUICK_CASES || made.len() > 270,
            "only {} different calls found an object",
            made.len()
        );
        bystander.assert_healthy();
    });
}
