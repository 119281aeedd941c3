//! No thread of a random kernel touches a byte outside its bounds. `BOUNDS_ROUNDS` makes it run longer.

use crate::machine::{Access, Program};
use crate::seeded;
use cuda_launch_ptx::{Base, LaunchValues, Module, Reach};
use fastrand::Rng;
use std::collections::HashMap;

const HEAD: &str = ".version 8.0 .target sm_90 .address_size 64
.entry k(.param .u64 a, .param .u64 b, .param .u32 n, .param .u32 m, .param .u64 w) {
.reg .pred %p<3>; .reg .b32 %r<5>, %rc<9>; .reg .b64 %d<3>, %a<3>, %dt;";

const START: &str = "ld.param.u64 %a0, [a]; ld.param.u64 %a1, [b]; cvta.to.global.u64 %a2, %a0;
mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mad.lo.s32 %r1, %r1, %r2, %r0;
ld.param.u32 %r2, [n]; ld.param.u32 %r3, [m]; mov.u32 %r4, %tid.y;
ld.param.u64 %d0, [w]; cvt.u64.u32 %d1, %r1; mov.u64 %d2, 0;
setp.lt.u32 %p0, %r1, %r2; setp.ne.s32 %p1, %r0, 0; mov.pred %p2, -1;";

/// Each capital is replaced at random: see [`Writer::fill`].
const COMPUTATIONS: &str = "add.s32 R, R, X|add.s32 R, R, K|sub.s32 R, X, R|mul.lo.s32 R, R, X|mov.u32 R, X
    |mad.lo.s32 R, R, X, X|mul.hi.T32 R, R, X|mad.hi.T32 R, R, X, R|div.T32 R, R, X|rem.T32 R, R, X|min.T32 R, R, X
    |max.T32 R, R, X|neg.s32 R, R|abs.s32 R, R|not.b32 R, R|L.b32 R, R, X|L.b32 R, R, K|and.b32 R, R, K
    |shl.b32 R, R, S|shr.T32 R, R, S|shl.b32 R, X, R|shr.T32 R, R, R|bfe.u32 R, R, S, S|bfi.b32 R, R, R, S, S
    |prmt.b32 R, R, R, B|popc.b32 R, R|selp.b32 R, X, X, P|cvt.T8.T32 R, R|cvt.T16.T32 R, R|cvt.T32.T8 R, R
    |cvt.T32.T16 R, R|cvt.T32.T64 R, D|cvt.T64.T32 D, R|cvt.T64.T32 D, D|mul.wide.T32 D, R, X|mad.wide.T32 D, R, X, D
    |add.s64 D, D, Y|sub.s64 D, Y, D|mul.lo.s64 D, D, Y|mul.hi.T64 D, D, Y|div.T64 D, D, Y|rem.T64 D, D, Y
    |L.b64 D, D, Y|shl.b64 D, D, S|shr.T64 D, D, S|min.T64 D, D, Y|max.T64 D, D, Y|mov.b64 D, {R, R}
    |mov.b64 {%r0, %r3}, D|add.s64 A, A, K|add.s64 A, A, D|selp.b64 A, A, A, P|sub.s64 D, A, A|and.b64 A, A, -16
    |and.b64 D, A, 15|ld.global.T8 R, [A+0]|ld.global.T16 R, [A+2]|ld.global.T32 R, [A+-4]|ld.global.T32 D, [A+0]
    |ld.global.u64 D, [A+8]|L.pred P, P, P|not.pred P, P";
const COMPARISONS: &str =
    "setp.C.T32 Q, R, X|setp.C.T32 Q, R, X|setp.C.T32 Q, R, R|setp.C.T64 Q, D, Y
    |setp.C.L.T32 Q, R, X, P|setp.C.T64 Q, A, A|setp.C.T16 Q, R, X";
const ADDRESSES: &str =
    "mad.wide.T32 %dt, R, 4, A|mad.wide.T32 %dt, R, 1, A|add.s64 %dt, A, D|mov.u64 %dt, A";
const STEPS: &str =
    "add.s32 %r0, %r0, K|add.s32 %r1, %r1, %r3|add.s32 %r4, %r4, 1|add.s64 %a2, %a2, K
    |add.s64 %d1, %d1, K|add.s32 %r2, %r2, -1";

fn number(random: &mut Rng) -> i64 {
    match random.u8(..12) {
        0..6 => random.i64(0..9),
        6 => random.i64(-8..0),
        7 | 8 => random.i64(0..100),
        9 => (1 << random.u32(..8)) - random.i64(0..2),
        10 => (random.choice([1_i64, -1]).unwrap()
            << random.choice([4, 8, 16, 31, 32, 63]).unwrap())
        .wrapping_add(random.i64(-3..3)),
        _ => random.i64(..) >> random.u32(..64),
    }
}

struct Writer<'a> {
    random: &'a mut Rng,
    text: String,
    labels: usize,
}

impl Writer<'_> {
    fn pick<'t>(&mut self, choices: &'t str) -> &'t str {
        self.random.choice(Vec::from_iter(choices.split('|'))).unwrap().trim()
    }

    fn fill(&mut self, template: &str) -> String {
        let mut part = |letter: char| match letter {
            'X' | 'Y' | 'K' if letter == 'K' || self.random.bool() => {
                number(self.random).to_string()
            }
            'R' | 'X' => format!("%r{}", self.random.u8(..5)),
            'D' | 'Y' => format!("%d{}", self.random.u8(..3)),
            'A' => format!("%a{}", self.random.u8(..3)),
            'P' => format!("%p{}", self.random.u8(..3)),
            'Q' => "%p0".to_owned(),
            'S' => self.pick("0|1|2|3|4|5|8|16|31|32|40").to_owned(),
            'B' => (self.random.u16(..) & if self.random.bool() { 0x7777 } else { !0 }).to_string(),
            'T' => self.pick("u|s").to_owned(),
            'L' => self.pick("and|or|xor").to_owned(),
            'C' => self.pick("eq|ne|lt|le|gt|ge").to_owned(),
            'G' => self.pick("@|@!").to_owned(),
            other => other.to_string(),
        };
        template.chars().map(&mut part).collect()
    }

    fn write(&mut self, choices: &str) {
        let template = self.pick(choices);
        let line = self.fill(template);
        self.text += &format!("{line}{}\n", if line.ends_with(':') { "" } else { ";" });
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..self.random.usize(1..6) {
            self.labels += 1;
            let (label, counter) = (format!("l{}", self.labels), format!("%rc{depth}"));
            match self.random.u8(..if depth < 2 { 20 } else { 14 }) {
                0..6 => self.write(COMPUTATIONS),
                6 => {
                    let computation = self.pick(COMPUTATIONS);
                    self.write(&format!("GP {computation}"));
                }
                7 => self.write(&COMPARISONS.replace('Q', "P")),
                8 | 9 => self.write(STEPS),
                10..14 => self.access(),
                14 | 15 => {
                    self.write(COMPARISONS);
                    self.write(&format!("GQ bra {label}|GQ bra {label}|GP bra {label}|GQ ret"));
                    self.statements(depth + 1);
                    self.write(&format!("{label}:"));
                }
                16 => {
                    self.write(&format!("{label}:"));
                    self.write(COMPARISONS);
                    self.write(&format!("GQ bra {label}_end"));
                    self.statements(depth + 1);
                    self.write(STEPS);
                    self.text += &format!("bra {label}; {label}_end:\n");
                }
                _ => {
                    self.write(&format!("mov.u32 {counter}, X|and.b32 {counter}, R, 3"));
                    // A jump into the middle makes a loop that has two entries.
                    if self.random.u8(..8) == 0 {
                        self.write(&format!("GP bra {label}_middle"));
                    }
                    self.write(&format!("{label}:"));
                    self.statements(depth + 1);
                    self.write(&format!("{label}_middle:"));
                    self.write(STEPS);
                    let step = self.pick("1|-1|4|-4|K|%r3");
                    self.write(&format!("add.s32 {counter}, {counter}, {step}"));
                    self.write(&format!(
                        "setp.lt.T32 Q, {counter}, X|setp.ne.s32 Q, {counter}, 0|setp.C.T32 Q, {counter}, X"
                    ));
                    self.write(&format!("@Q bra {label}"));
                }
            }
        }
    }

    fn access(&mut self) {
        self.write(ADDRESSES);
        self.write("st.global.u32 [%dt+0], 0|GP st.u8 [%dt+-3], 0|GQ st.global.u16 [%dt+6], 0");
    }
}

fn is_covered(access: &Access, reaches: &[Reach], pointers: [u64; 2]) -> bool {
    reaches.iter().filter(|reach| reach.writes == access.writes).any(|reach| {
        let Base::Argument { parameter, .. } = reach.base else { return false };
        let start = access.address.wrapping_sub(pointers[parameter]) as i64;
        reach.bytes.start <= start && start <= reach.bytes.end - access.bytes as i64
    })
}

#[test]
fn every_access_of_a_random_kernel_is_within_its_bounds() {
    let rounds = std::env::var("BOUNDS_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    let (mut random, mut proved) = (seeded(), 0);
    for _ in 0..rounds {
        let mut writer = Writer { random: &mut random, text: START.to_owned(), labels: 0 };
        writer.statements(0);
        writer.statements(0);
        writer.access();
        let body = writer.text;
        let module = Module::read(format!("{HEAD}{body}}}")).unwrap();
        let (grid, block) = ([random.u32(1..4), 1, 1], [random.u32(1..40), random.u32(1..3), 1]);
        let numbers = [(); 3].map(|()| number(&mut random));
        let [n, m, w] = numbers.map(i64::to_le_bytes);
        let arguments: &[&[u8]] = &[&[0; 8], &[0; 8], &n[..4], &m[..4], &w];
        let launch = LaunchValues { grid, block, arguments, pointers: &[(0, 0), (1, 0)] };
        let Ok(reaches) = module.kernel("k").unwrap().bounds().reach(&launch) else { continue };
        proved += 1;
        let program = Program::new(&body);
        for _ in 0..24 {
            let pointers = [(); 2].map(|()| 1 + (random.u64(..1 << 61) >> random.u32(..62)));
            let mut index = |size: u32| {
                u64::from([0, size - 1, random.u32(..size), random.u32(..size)][random.usize(..4)])
            };
            let mut values = HashMap::from([
                ("%tid.x", index(block[0])),
                ("%tid.y", index(block[1])),
                ("%ctaid.x", index(grid[0])),
                ("%ntid.x", block[0].into()),
            ]);
            values.extend(["a", "b"].into_iter().zip(pointers));
            values.extend(["n", "m", "w"].into_iter().zip(numbers.map(|it| it as u64)));
            for access in program.run(values.clone(), || number(&mut random) as u64) {
                let (address, writes) = (access.address, access.writes);
                assert!(
                    is_covered(&access, &reaches, pointers),
                    "{address} (writes: {writes}) with {values:?} in {grid:?} {block:?}\n{reaches:?}\n{body}"
                );
            }
        }
    }
    eprintln!("{proved} of {rounds} were proved");
    assert!(proved > rounds / 3, "only {proved} were proved");
}
