//! The PC's real-time clock, Motorola's MC146818A, with its periodic, update and alarm interrupts.

use std::sync::Arc;
use std::time::Duration;

use despina_firmware::x86_64::{CENTURY_REGISTER, CLOCK_LINE};
use time::{Date, UtcDateTime};

use crate::registers::{BusDevice, flag};
use crate::{Clock, Hypervisor};

const INDEX_PORT: u64 = 0;
const DATA_PORT: u64 = 1;

// Each of the first three has its alarm in the next register.
const SECONDS: usize = 0;
const MINUTES: usize = 2;
const HOURS: usize = 4;
const WEEKDAY: usize = 6;
const DAY: usize = 7;
const MONTH: usize = 8;
const YEAR: usize = 9;
const CENTURY: usize = CENTURY_REGISTER as usize;
const REGISTER_A: usize = 10;
const REGISTER_B: usize = 11;
const REGISTER_C: usize = 12;
const REGISTER_D: usize = 13;

const UPDATE_IN_PROGRESS: u8 = 0x80;
const SET: u8 = 0x80;
const BINARY: u8 = 0x04;
const HOURS_TO_24: u8 = 0x02;
const AFTERNOON: u8 = 0x80;
// Enabled in register B, and reported in C.
const PERIODIC: u8 = 0x40;
const ALARM: u8 = 0x20;
const UPDATE: u8 = 0x10;
const INTERRUPT: u8 = 0x80;

const SECOND: u32 = 1_000_000_000;

pub(super) struct Cmos {
    index: usize,
    /// The time in here is only fresh when it has just been asked for, or is being set.
    registers: [u8; 128],
    /// What happened up to then is in register C.
    seen: UtcDateTime,
    clock: Clock,
    hypervisor: Arc<dyn Hypervisor>,
}

impl Cmos {
    pub(super) fn new(clock: Clock, hypervisor: Arc<dyn Hypervisor>) -> Self {
        const RUNNING_WITH_1024_HERTZ: u8 = 0x26;
        const BATTERY_IS_GOOD: u8 = 0x80;
        let mut registers = [0; 128];
        registers[REGISTER_A..=REGISTER_D].copy_from_slice(&[
            RUNNING_WITH_1024_HERTZ,
            HOURS_TO_24,
            0,
            BATTERY_IS_GOOD,
        ]);
        Self {
            index: 0,
            registers,
            seen: clock.now(),
            clock,
            hypervisor,
        }
    }

    fn has(&self, mode: u8) -> bool {
        self.registers[REGISTER_B] & mode != 0
    }

    /// Of the periodic interrupt.
    fn hertz(&self) -> u32 {
        match self.registers[REGISTER_A] & 0xf {
            0 => 0,
            rate @ (1 | 2) => 512 >> rate,
            rate => 65_536 >> rate,
        }
    }

    /// Returns how soon it has more to do. Periods that pass before the guest has seen the last are
    /// lost.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        self.advance();
        let awaits_period = self.has(PERIODIC) && self.registers[REGISTER_C] & PERIODIC == 0;
        let hertz =
            u64::from(flag(awaits_period, self.hertz()).max(self.has(UPDATE | ALARM).into()));
        let (nanosecond, second) = (u64::from(self.seen.nanosecond()), u64::from(SECOND));
        (hertz != 0)
            .then(|| Duration::from_nanos((second - nanosecond * hertz % second).div_ceil(hertz)))
    }

    fn advance(&mut self) {
        let (before, now) = (self.seen, self.clock.now());
        let has_ticked = |hertz: u32| {
            let ticks = |time: UtcDateTime| {
                time.unix_timestamp_nanos() * i128::from(hertz) / i128::from(SECOND)
            };
            ticks(before) != ticks(now)
        };
        self.seen = now;
        self.registers[REGISTER_C] |= flag(has_ticked(self.hertz()), PERIODIC);
        if has_ticked(1) && !self.has(SET) {
            self.show_time();
            let is_due = |field: usize| {
                matches!(self.registers[field + 1], 0xc0..)
                    || self.registers[field + 1] == self.registers[field]
            };
            self.registers[REGISTER_C] |=
                UPDATE | flag([SECONDS, MINUTES, HOURS].into_iter().all(is_due), ALARM);
        }
        self.update_line(self.registers[REGISTER_C]);
    }

    fn update_line(&mut self, events: u8) {
        let is_high = self.has(events & (PERIODIC | ALARM | UPDATE));
        if is_high != (self.registers[REGISTER_C] & INTERRUPT != 0) {
            self.hypervisor.set_line(CLOCK_LINE, is_high);
        }
        self.registers[REGISTER_C] = events & !INTERRUPT | flag(is_high, INTERRUPT);
    }

    fn show_time(&mut self) {
        let (time, is_binary) = (self.seen, self.has(BINARY));
        let encode = |value: u8| {
            if is_binary {
                value
            } else {
                value / 10 * 16 + value % 10
            }
        };
        let [century, year] =
            [time.year() / 100, time.year() % 100].map(|part| part.try_into().unwrap_or(0));
        let hour = if self.has(HOURS_TO_24) {
            time.hour()
        } else {
            (time.hour() + 11) % 12 + 1
        };
        let clock = [
            (SECONDS, time.second()),
            (MINUTES, time.minute()),
            (HOURS, hour),
        ];
        let day = [
            (WEEKDAY, time.weekday().number_from_sunday()),
            (DAY, time.day()),
            (MONTH, time.month().into()),
        ];
        for (field, value) in clock
            .into_iter()
            .chain(day)
            .chain([(YEAR, year), (CENTURY, century)])
        {
            self.registers[field] = encode(value);
        }
        self.registers[HOURS] |= flag(!self.has(HOURS_TO_24) && time.hour() >= 12, AFTERNOON);
    }

    /// One that does not exist leaves the clock as it was.
    fn take_time(&mut self) -> Option<()> {
        let decode = |value: u8| {
            if self.has(BINARY) {
                value
            } else {
                value / 16 * 10 + value % 16
            }
        };
        let field = |field: usize| decode(self.registers[field]);
        let hour = match self.registers[HOURS] {
            hour if self.has(HOURS_TO_24) => decode(hour),
            hour => decode(hour & !AFTERNOON) % 12 + flag(hour & AFTERNOON != 0, 12),
        };
        let year = i32::from(field(CENTURY)) * 100 + i32::from(field(YEAR));
        let date =
            Date::from_calendar_date(year, field(MONTH).try_into().ok()?, field(DAY)).ok()?;
        self.clock.set(
            date.with_hms(hour, field(MINUTES), field(SECONDS))
                .ok()?
                .as_utc(),
        );
        self.seen = self.clock.now();
        Some(())
    }

    /// Brings the registers up to date.
    fn refresh(&mut self) {
        self.advance();
        if !self.has(SET) {
            self.show_time();
        }
    }

    fn read_data(&mut self) -> u8 {
        const WARNING_NANOSECONDS: u32 = 244_000;
        self.refresh();
        let value = self.registers[self.index];
        if self.index == REGISTER_C {
            self.update_line(0);
        }
        let is_about_to_update =
            !self.has(SET) && self.seen.nanosecond() >= SECOND - WARNING_NANOSECONDS;
        value
            | flag(
                self.index == REGISTER_A && is_about_to_update,
                UPDATE_IN_PROGRESS,
            )
    }

    fn write_data(&mut self, value: u8) {
        self.refresh();
        let was_being_set = self.has(SET);
        match self.index {
            REGISTER_A => self.registers[REGISTER_A] = value & !UPDATE_IN_PROGRESS,
            REGISTER_B => self.registers[REGISTER_B] = value & !flag(value & SET != 0, UPDATE),
            REGISTER_C | REGISTER_D => {}
            index => self.registers[index] = value,
        }
        let is_time = [SECONDS, MINUTES, HOURS, DAY, MONTH, YEAR, CENTURY].contains(&self.index);
        if !self.has(SET) && (was_being_set || is_time) {
            self.take_time();
        } else if !was_being_set {
            // The format may have changed.
            self.show_time();
        }
        self.update_line(self.registers[REGISTER_C]);
    }
}

impl BusDevice for Cmos {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        for (port, value) in (offset..).zip(data) {
            *value = if port == DATA_PORT {
                self.read_data()
            } else {
                0xff
            };
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        for (port, &value) in (offset..).zip(data) {
            match port {
                // The top bit would mask non-maskable interrupts, of which the board has none.
                INDEX_PORT => self.index = usize::from(value & 0x7f),
                DATA_PORT => self.write_data(value),
                _ => {}
            }
        }
    }
}
