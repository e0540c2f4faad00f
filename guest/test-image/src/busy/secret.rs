//! A secret that the TPM has sealed. The names are those of the TPM 2.0 library, parts 2 and 3.

use alloc::vec::Vec;

use despina_driver::devices::Tpm;

use crate::Failure;

const SECRET: &[u8] = b"disk key";

const TPM_ST_NO_SESSIONS: u16 = 0x8001;
const TPM_ST_SESSIONS: u16 = 0x8002;

const TPM_CC_CREATE_PRIMARY: u32 = 0x131;
const TPM_CC_STARTUP: u32 = 0x144;
const TPM_CC_UNSEAL: u32 = 0x15e;

const TPM_SU_CLEAR: u16 = 0;
const TPM_RH_OWNER: u32 = 0x4000_0001;

const TPM_ALG_KEYEDHASH: u16 = 0x08;
const TPM_ALG_SHA256: u16 = 0x0b;
const TPM_ALG_NULL: u16 = 0x10;
/// `fixedTPM`, `fixedParent`, `userWithAuth` and `noDA`.
const OBJECT_ATTRIBUTES: u32 = 1 << 1 | 1 << 4 | 1 << 6 | 1 << 10;

/// An authorization area: its size, `TPM_RS_PW`, no nonce, no attributes and no password.
const EMPTY_PASSWORD: &[u8] = &[0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0];
const EMPTY_BUFFER: &[u8] = &[0; 2];
const NO_PCRS: &[u8] = &[0; 4];

/// The object is only in the TPM's memory, so a TPM that has been restarted no longer has it.
pub(super) struct Secret {
    tpm: Tpm,
    handle: [u8; 4],
}

impl Secret {
    /// Starts the TPM first, as firmware would.
    pub(super) fn seal(tpm: Tpm) -> Result<Self, Failure> {
        tpm.start_command(
            TPM_ST_NO_SESSIONS,
            TPM_CC_STARTUP,
            &TPM_SU_CLEAR.to_be_bytes(),
        );
        tpm.wait()?;

        let sensitive = [EMPTY_BUFFER, &with_size(SECRET)].concat();
        let public = [
            &TPM_ALG_KEYEDHASH.to_be_bytes()[..],
            &TPM_ALG_SHA256.to_be_bytes(),
            &OBJECT_ATTRIBUTES.to_be_bytes(),
            EMPTY_BUFFER,                // authPolicy
            &TPM_ALG_NULL.to_be_bytes(), // scheme
            EMPTY_BUFFER,                // unique
        ];
        let body = [
            &TPM_RH_OWNER.to_be_bytes()[..],
            EMPTY_PASSWORD,
            &with_size(&sensitive),
            &with_size(&public.concat()),
            EMPTY_BUFFER, // outsideInfo
            NO_PCRS,
        ];
        tpm.start_command(TPM_ST_SESSIONS, TPM_CC_CREATE_PRIMARY, &body.concat());

        let response = tpm.wait()?;
        let handle = response.first_chunk();
        let handle = *handle.ok_or(Failure::Check("the TPM has given no handle"))?;
        Ok(Self { tpm, handle })
    }

    pub(super) fn start_unsealing(&self) {
        let body = [&self.handle, EMPTY_PASSWORD].concat();
        self.tpm
            .start_command(TPM_ST_SESSIONS, TPM_CC_UNSEAL, &body);
    }

    pub(super) fn finish_unsealing(&self) -> Result<(), Failure> {
        let response = self.tpm.wait()?;
        // The size of the parameters comes before them.
        let parameters = response.get(size_of::<u32>()..).unwrap_or_default();
        if !parameters.starts_with(&with_size(SECRET)) {
            return Err(Failure::Check("the TPM has unsealed something else"));
        }
        Ok(())
    }
}

/// Makes a `TPM2B`.
fn with_size(bytes: &[u8]) -> Vec<u8> {
    let size = u16::try_from(bytes.len()).expect("these buffers are short");
    [&size.to_be_bytes(), bytes].concat()
}
