/* Textures that another device or another process opens. */

#include "check.h"

static const WCHAR NAME[] = L"despina-test-texture";

static HANDLE global_handle(ID3D11Texture2D *texture)
{
    IDXGIResource *resource;
    HANDLE handle;
    QUERY(texture, IDXGIResource, &resource);
    OK(IDXGIResource_GetSharedHandle(resource, &handle));
    RELEASE(resource);
    return handle;
}

static HRESULT open_texture(struct gpu gpu, HANDLE handle, ID3D11Texture2D **texture)
{
    return ID3D11Device5_OpenSharedResource(gpu.device, handle, &IID_ID3D11Texture2D, (void **)texture);
}

static void two_devices_see_each_others_work(struct gpu first)
{
    struct gpu second = open_gpu();
    ID3D11Texture2D *original = create_target(first, 16, D3D11_RESOURCE_MISC_SHARED), *opened, *late;
    HANDLE handle = global_handle(original);
    OK(open_texture(second, handle, &opened));
    clear(first, original, RED);
    ID3D11DeviceContext4_Flush(first.context);
    CHECK_EQ(read_pixel(second, opened, 15, 15), RED);
    clear(second, opened, BLUE);
    ID3D11DeviceContext4_Flush(second.context);
    CHECK_EQ(read_pixel(first, original, 0, 0), BLUE);

    /* It lives on for whoever has opened it. Once nobody has, its handle names nothing. */
    RELEASE(original);
    CHECK_EQ(read_pixel(second, opened, 1, 1), BLUE);
    RELEASE(opened);
    CHECK_EQ(open_texture(second, handle, &late), E_INVALIDARG);
    close_gpu(second);
}

/* Finds red in the guarded texture, and leaves green in both. */
void run_sharing_child(const char *handle)
{
    struct gpu gpu = open_gpu();
    ID3D11Texture2D *plain, *guarded;
    IDXGIKeyedMutex *mutex;
    OK(open_texture(gpu, (HANDLE)strtoull(handle, NULL, 16), &plain));
    OK(ID3D11Device5_OpenSharedResourceByName(gpu.device, NAME, GENERIC_ALL, &IID_ID3D11Texture2D, (void **)&guarded));
    QUERY(guarded, IDXGIKeyedMutex, &mutex);
    OK(IDXGIKeyedMutex_AcquireSync(mutex, 1, LONG_WAIT));
    CHECK_EQ(read_pixel(gpu, guarded, 3, 3), RED);
    clear(gpu, plain, GREEN);
    clear(gpu, guarded, GREEN);
    OK(IDXGIKeyedMutex_ReleaseSync(mutex, 2));
}

static HANDLE start_child(HANDLE texture)
{
    char program[MAX_PATH], line[64];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    GetModuleFileNameA(NULL, program, sizeof program);
    snprintf(line, sizeof line, "child --sharing-child %p", texture);
    CHECK(CreateProcessA(program, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child));
    return child.hProcess;
}

static void two_processes_take_turns(struct gpu gpu)
{
    const UINT flags = D3D11_RESOURCE_MISC_SHARED_NTHANDLE | D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX;
    ID3D11Texture2D *plain = create_target(gpu, 16, D3D11_RESOURCE_MISC_SHARED), *guarded = create_target(gpu, 8, flags);
    ID3D11Texture2D *again;
    D3D11_TEXTURE2D_DESC desc;
    IDXGIResource1 *resource;
    IDXGIKeyedMutex *mutex;
    HANDLE named;
    DWORD status;
    QUERY(guarded, IDXGIResource1, &resource);
    QUERY(guarded, IDXGIKeyedMutex, &mutex);
    OK(IDXGIResource1_CreateSharedHandle(resource, NULL, GENERIC_ALL, NAME, &named));

    HANDLE child = start_child(global_handle(plain));
    CHECK_EQ(IDXGIKeyedMutex_AcquireSync(mutex, 2, 10), WAIT_TIMEOUT);
    OK(IDXGIKeyedMutex_AcquireSync(mutex, 0, 0));
    clear(gpu, guarded, RED);
    OK(IDXGIKeyedMutex_ReleaseSync(mutex, 1));
    OK(IDXGIKeyedMutex_AcquireSync(mutex, 2, LONG_WAIT));
    CHECK_EQ(read_pixel(gpu, plain, 9, 9), GREEN);
    WaitForSingleObject(child, LONG_WAIT);
    CHECK(GetExitCodeProcess(child, &status) && status == 0);

    OK(ID3D11Device5_OpenSharedResource1(gpu.device, named, &IID_ID3D11Texture2D, (void **)&again));
    ID3D11Texture2D_GetDesc(again, &desc);
    CHECK(desc.Width == 8 && desc.MiscFlags == flags);
    CHECK_EQ(read_pixel(gpu, again, 7, 7), GREEN);

    CloseHandle(named);
    void *held[] = {again, mutex, resource, guarded, plain};
    for (size_t i = 0; i < ARRAYSIZE(held); i++)
        RELEASE(held[i]);
}

void test_sharing(void)
{
    struct gpu gpu = open_gpu();
    two_devices_see_each_others_work(gpu);
    two_processes_take_turns(gpu);
    close_gpu(gpu);
}
