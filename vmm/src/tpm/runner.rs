//! The thread that waits for swtpm, so that no CPU and no restart has to.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::headroom::Headroom;
use super::swtpm::{self, Channels};
use crate::worker::Worker;
use crate::{DiskSpace, HelperError};

/// It saves its state at each change, so little is lost if it has to be killed.
const TIME_TO_SHUT_DOWN: Duration = Duration::from_secs(5);

enum Job {
    PowerOn(DiskSpace),
    Run(Vec<u8>, Sender<Vec<u8>>, DiskSpace),
    /// The sender is dropped when that is done.
    ShutDown(Sender<()>),
}

/// A running swtpm, which ends when this is dropped. If it dies or stalls, every command fails from
/// then on.
pub struct Tpm {
    jobs: Sender<Job>,
    /// Shutting these down ends any wait of the thread's.
    sockets: [UnixStream; 2],
    _worker: Worker,
}

impl Tpm {
    /// Its state is in that folder, which is made if need be. QEMU's swtpm can use it too.
    pub fn start(state: &Path) -> Result<Self, HelperError> {
        let (process, channels) = swtpm::start(state)?;
        let headroom = Headroom::new(state).map_err(swtpm::failed)?;
        let started = despina_sandbox::within(despina_sandbox::Role::Device, || {
            Self::around(process, channels, headroom)
        });
        started.flatten().map_err(swtpm::failed)
    }

    fn around(
        process: impl Send + 'static,
        mut channels: Channels,
        headroom: Headroom,
    ) -> io::Result<Self> {
        let ((jobs, queued), sockets) = (
            mpsc::channel(),
            [channels.control.try_clone()?, channels.data.try_clone()?],
        );
        let _worker = Worker::start("tpm", move || {
            if let Err(error) = serve(&mut channels, &headroom, &queued) {
                let cause = match error.kind() {
                    ErrorKind::WouldBlock => "it has stopped answering".to_owned(),
                    ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe => {
                        "its socket has closed".to_owned()
                    }
                    _ => error.to_string(),
                };
                log::error!(
                    "swtpm is gone ({cause}). The guest's TPM fails until Despina is run again"
                );
            }
            drop(process);
        })?;
        Ok(Self {
            jobs,
            sockets,
            _worker,
        })
    }

    /// As when the machine is switched on: what is not stored is forgotten.
    pub(super) fn power_on(&self, disk_space: &DiskSpace) {
        self.send(Job::PowerOn(disk_space.clone()));
    }

    /// If the TPM has failed, the channel closes without a response.
    pub(super) fn run(&self, command: Vec<u8>, disk_space: &DiskSpace) -> Receiver<Vec<u8>> {
        let (answer, response) = mpsc::channel();
        self.send(Job::Run(command, answer, disk_space.clone()));
        response
    }

    /// If the thread has ended, the job is dropped, and with it the way to answer.
    fn send(&self, job: Job) {
        drop(self.jobs.send(job));
    }
}

fn serve(channels: &mut Channels, headroom: &Headroom, jobs: &Receiver<Job>) -> io::Result<()> {
    for job in jobs {
        match job {
            Job::PowerOn(disk_space) => {
                headroom
                    .when_there_is_room(&disk_space, || channels.power_on())
                    .transpose()?;
            }
            Job::Run(command, answer, disk_space) => {
                if let Some(response) =
                    headroom.when_there_is_room(&disk_space, || channels.run(&command))
                {
                    // After a restart, nobody waits for it.
                    let _ = answer.send(response?);
                }
            }
            Job::ShutDown(_done) => {
                // If it has gone already, the guest never missed it.
                let _ = channels.shut_down();
                break;
            }
        }
    }
    Ok(())
}

impl Drop for Tpm {
    fn drop(&mut self) {
        let (done, finished) = mpsc::channel();
        self.send(Job::ShutDown(done));
        let _ = finished.recv_timeout(TIME_TO_SHUT_DOWN);
        self.sockets
            .iter()
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::tpm::WRONG_COMMAND_SIZE;

    #[test]
    fn an_swtpm_that_stalls_is_ended_and_its_late_response_answers_nothing() {
        let ((control, _their_control), (data, mut their_data)) =
            (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        data.set_read_timeout(Some(Duration::from_millis(1)))
            .unwrap();
        let (process, ending) = mpsc::channel::<()>();
        let tpm = Tpm::around(
            process,
            Channels { control, data },
            Headroom::new(&std::env::temp_dir()).unwrap(),
        )
        .unwrap();
        let disk_space = DiskSpace::default();
        assert!(tpm.run(vec![0; 10], &disk_space).recv().is_err() && ending.recv().is_err());
        their_data.write_all(&WRONG_COMMAND_SIZE).unwrap();
        assert!(tpm.run(vec![0; 10], &disk_space).recv().is_err());
    }
}
