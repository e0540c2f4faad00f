//! ACPI's fixed hardware (ACPI 6.5, section 4.8.3), and the other ways for a guest to end its boot.

use std::sync::Arc;
use std::time::Duration;

use despina_firmware::x86_64::{POWER_LINE, SOFT_OFF};

use crate::board::PowerButton;
use crate::bus::SharedDevice;
use crate::platform::Uptime;
use crate::registers::{BusDevice, bits, flag, read_registers, write_registers};
use crate::{Hypervisor, PowerChange};

// In the status and enable registers.
const TIMER_CARRY: u16 = 1;
const GLOBAL_LOCK: u16 = 1 << 5;
const POWER_BUTTON: u16 = 1 << 8;
const CLOCK_ALARM: u16 = 1 << 10;

// In the control register.
const SCI_ENABLE: u16 = 1;
const SLEEP_TYPE: u16 = 0b111 << 10;
const SLEEP: u16 = 1 << 13;

/// It has 24 bits.
pub(super) struct Timer(pub(super) Uptime);

impl Timer {
    const HERTZ: u128 = 3_579_545;
    /// Its top bit changes after each so many ticks.
    const TICKS_PER_CARRY: u128 = 1 << 23;

    fn ticks(&self) -> u128 {
        self.0.now().as_nanos() * Self::HERTZ / 1_000_000_000
    }

    fn carries(&self) -> u128 {
        self.ticks() / Self::TICKS_PER_CARRY
    }

    fn time_to_carry(&self) -> Duration {
        let ticks = Self::TICKS_PER_CARRY - self.ticks() % Self::TICKS_PER_CARRY;
        Duration::from_nanos_u128((ticks * 1_000_000_000).div_ceil(Self::HERTZ))
    }
}

impl SharedDevice for Timer {
    fn read(&self, offset: u64, data: &mut [u8]) {
        read_registers(&self.ticks().to_le_bytes()[..3], offset, data);
    }

    fn write(&self, _: u64, _: &[u8]) {}
}

/// PM1a's status, enable and control registers.
pub(super) struct PowerRegisters {
    status: u16,
    enable: u16,
    sleep_type: u16,
    timer: Timer,
    carries: u128,
    is_interrupting: bool,
    hypervisor: Arc<dyn Hypervisor>,
}

impl PowerRegisters {
    pub(super) fn new(timer: Timer, hypervisor: Arc<dyn Hypervisor>) -> Self {
        Self {
            status: 0,
            enable: 0,
            sleep_type: 0,
            timer,
            carries: 0,
            is_interrupting: false,
            hypervisor,
        }
    }

    /// Returns how soon it has more to do.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        self.update();
        (self.enable & !self.status & TIMER_CARRY != 0).then(|| self.timer.time_to_carry())
    }

    fn update(&mut self) {
        let carries = self.timer.carries();
        self.status |= flag(
            std::mem::replace(&mut self.carries, carries) != carries,
            TIMER_CARRY,
        );
        let is_interrupting = self.status & self.enable != 0;
        if std::mem::replace(&mut self.is_interrupting, is_interrupting) != is_interrupting {
            self.hypervisor.set_line(POWER_LINE, is_interrupting);
        }
    }
}

impl PowerButton for PowerRegisters {
    fn press(&mut self) {
        self.status |= POWER_BUTTON;
        self.update();
    }

    fn is_pending(&self) -> bool {
        self.status & POWER_BUTTON != 0
    }
}

impl BusDevice for PowerRegisters {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        self.update();
        let registers =
            [self.status, self.enable, self.sleep_type | SCI_ENABLE].map(u16::to_le_bytes);
        read_registers(registers.as_flattened(), offset, data);
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        self.update();
        let mut registers = [0, self.enable, self.sleep_type].map(u16::to_le_bytes);
        write_registers(registers.as_flattened_mut(), offset, data);
        let [cleared, enable, control] = registers.map(u16::from_le_bytes);
        self.status &= !cleared;
        // Guests check that the other two can be enabled, though neither ever happens.
        self.enable = enable & (TIMER_CARRY | POWER_BUTTON | GLOBAL_LOCK | CLOCK_ALARM);
        self.sleep_type = control & SLEEP_TYPE;
        if control & SLEEP != 0 && bits(control.into(), 10, 3) == u16::from(SOFT_OFF) {
            self.hypervisor.change_power(PowerChange::Off);
        }
        self.update();
    }
}

/// A register of one byte, which does nothing but end the boot on some values.
pub(super) struct Switch {
    reads_as: u8,
    is_thrown_by: fn(u8) -> bool,
    change: PowerChange,
    hypervisor: Arc<dyn Hypervisor>,
}

impl Switch {
    /// Hardware-reduced ACPI's (ACPI 6.5, section 4.8.3.7).
    pub(super) fn sleep_control(hypervisor: Arc<dyn Hypervisor>) -> Self {
        const ENTER_S5: u8 = 1 << 5 | 5 << 2;
        Self {
            reads_as: 0,
            is_thrown_by: |value| value == ENTER_S5,
            change: PowerChange::Off,
            hypervisor,
        }
    }

    /// With their ports: the system control port, and the command of a keyboard controller that is
    /// otherwise absent.
    pub(super) fn legacy_resets(hypervisor: &Arc<dyn Hypervisor>) -> [(u16, Self); 2] {
        const FAST_RESET: u8 = 1;
        const A20_IS_ON: u8 = 1 << 1;
        const PULSE_RESET: u8 = 0xfe;
        let reset = |reads_as, is_thrown_by| Self {
            reads_as,
            is_thrown_by,
            change: PowerChange::Reset,
            hypervisor: hypervisor.clone(),
        };
        [
            (0x92, reset(A20_IS_ON, |value| value & FAST_RESET != 0)),
            (0x64, reset(0xff, |value| value == PULSE_RESET)),
        ]
    }
}

impl BusDevice for Switch {
    fn read(&mut self, _: u64, data: &mut [u8]) {
        data.fill(self.reads_as);
    }

    fn write(&mut self, _: u64, data: &[u8]) {
        if data.first().copied().is_some_and(self.is_thrown_by) {
            self.hypervisor.change_power(self.change);
        }
    }
}
