/* Many threads on one device: with deferred contexts of their own, and taking turns on the immediate one. */

#include "check.h"

#define THREADS 8
#define ROUNDS 50

static struct gpu gpu;
static ID3D11Buffer *results;
static ID3D11Multithread *lock;

static ID3D11CommandList *record_write(ID3D11DeviceContext *deferred, UINT index)
{
    D3D11_BUFFER_DESC desc = {16, D3D11_USAGE_DYNAMIC, D3D11_BIND_CONSTANT_BUFFER, D3D11_CPU_ACCESS_WRITE, 0, 0};
    D3D11_BOX first_word = {0, 0, 0, 4, 1, 1};
    D3D11_MAPPED_SUBRESOURCE mapped;
    ID3D11Buffer *buffer;
    ID3D11CommandList *list;
    OK(ID3D11Device5_CreateBuffer(gpu.device, &desc, NULL, &buffer));
    OK(ID3D11DeviceContext_Map(deferred, RESOURCE(buffer), 0, D3D11_MAP_WRITE_DISCARD, 0, &mapped));
    *(UINT *)mapped.pData = ~index;
    ID3D11DeviceContext_Unmap(deferred, RESOURCE(buffer), 0);
    ID3D11DeviceContext_CopySubresourceRegion(deferred, RESOURCE(results), 0, 4 * index, 0, 0, RESOURCE(buffer), 0,
                                              &first_word);
    RELEASE(buffer);
    OK(ID3D11DeviceContext_FinishCommandList(deferred, FALSE, &list));
    return list;
}

/* All threads make and drop the same state object, and each must find its own bindings until it leaves. */
static void take_a_turn(ID3D11CommandList *list, UINT index)
{
    D3D11_DEPTH_STENCIL_DESC desc = {.DepthFunc = D3D11_COMPARISON_LESS};
    ID3D11DepthStencilState *state, *bound;
    UINT reference;
    OK(ID3D11Device5_CreateDepthStencilState(gpu.device, &desc, &state));
    ID3D11Multithread_Enter(lock);
    ID3D11DeviceContext4_OMSetDepthStencilState(gpu.context, state, index % 256);
    Sleep(0);
    ID3D11DeviceContext4_OMGetDepthStencilState(gpu.context, &bound, &reference);
    ID3D11Multithread_Leave(lock);
    CHECK(bound == state);
    CHECK_EQ(reference, index % 256);
    ID3D11DeviceContext4_ExecuteCommandList(gpu.context, list, FALSE);
    RELEASE(bound);
    RELEASE(state);
}

static DWORD WINAPI work(void *number)
{
    ID3D11DeviceContext *deferred;
    OK(ID3D11Device5_CreateDeferredContext(gpu.device, 0, &deferred));
    for (UINT round = 0; round < ROUNDS; round++) {
        UINT index = (UINT_PTR)number * ROUNDS + round;
        ID3D11CommandList *list = record_write(deferred, index);
        take_a_turn(list, index);
        RELEASE(list);
    }
    RELEASE(deferred);
    return 0;
}

void test_threads(void)
{
    D3D11_BUFFER_DESC desc = {4 * THREADS * ROUNDS, D3D11_USAGE_DEFAULT, D3D11_BIND_VERTEX_BUFFER, 0, 0, 0};
    HANDLE threads[THREADS];
    gpu = open_gpu();
    OK(ID3D11Device5_CreateBuffer(gpu.device, &desc, NULL, &results));
    QUERY(gpu.context, ID3D11Multithread, &lock);
    CHECK(!ID3D11Multithread_SetMultithreadProtected(lock, TRUE));

    for (UINT_PTR i = 0; i < THREADS; i++)
        threads[i] = CreateThread(NULL, 0, work, (void *)i, 0, NULL);
    CHECK_EQ(WaitForMultipleObjects(THREADS, threads, TRUE, INFINITE), WAIT_OBJECT_0);
    for (UINT index = 0; index < THREADS * ROUNDS; index++)
        CHECK_EQ(read_word(gpu, results, index), ~index);

    RELEASE(lock);
    RELEASE(results);
    close_gpu(gpu);
}
