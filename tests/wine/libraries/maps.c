/* Maps that do not wait for the host, and data that is larger than the ring. */

#include "check.h"

static ID3D11Buffer *create_buffer(struct gpu gpu, UINT words, D3D11_USAGE usage, const UINT *data)
{
    UINT access = usage == D3D11_USAGE_DYNAMIC ? D3D11_CPU_ACCESS_WRITE : 0;
    D3D11_BUFFER_DESC desc = {4 * words, usage, D3D11_BIND_VERTEX_BUFFER, access, 0, 0};
    D3D11_SUBRESOURCE_DATA initial = {data, 0, 0};
    ID3D11Buffer *buffer;
    OK(ID3D11Device5_CreateBuffer(gpu.device, &desc, data ? &initial : NULL, &buffer));
    return buffer;
}

static void write_word(struct gpu gpu, ID3D11Buffer *buffer, D3D11_MAP kind, UINT index, UINT value)
{
    D3D11_MAPPED_SUBRESOURCE mapped;
    OK(ID3D11DeviceContext4_Map(gpu.context, RESOURCE(buffer), 0, kind, 0, &mapped));
    CHECK_EQ((UINT_PTR)mapped.pData % 16, 0);
    ((UINT *)mapped.pData)[index] = value;
    ID3D11DeviceContext4_Unmap(gpu.context, RESOURCE(buffer), 0);
}

/* Far more is discarded than the library keeps in flight, so it must use slots again, and never too soon. */
static void each_discard_keeps_its_own_data(struct gpu gpu, UINT words, UINT rounds)
{
    ID3D11Buffer *dynamic = create_buffer(gpu, words, D3D11_USAGE_DYNAMIC, NULL);
    ID3D11Buffer *history = create_buffer(gpu, rounds, D3D11_USAGE_DEFAULT, NULL);
    D3D11_BOX last = {4 * words - 4, 0, 0, 4 * words, 1, 1};
    for (UINT round = 0; round < rounds; round++) {
        write_word(gpu, dynamic, D3D11_MAP_WRITE_DISCARD, words - 1, round + 1);
        ID3D11DeviceContext4_CopySubresourceRegion(gpu.context, RESOURCE(history), 0, 4 * round, 0, 0,
                                                   RESOURCE(dynamic), 0, &last);
    }
    for (UINT round = 0; round < rounds; round++)
        CHECK_EQ(read_word(gpu, history, round), round + 1);
    RELEASE(dynamic);
    RELEASE(history);
}

static void appending_keeps_what_is_there(struct gpu gpu)
{
    const UINT initial[4] = {1, 2, 3, 4};
    ID3D11Buffer *buffer = create_buffer(gpu, 4, D3D11_USAGE_DYNAMIC, initial);
    CHECK_EQ(read_word(gpu, buffer, 0), 1);
    write_word(gpu, buffer, D3D11_MAP_WRITE_NO_OVERWRITE, 1, 20);
    write_word(gpu, buffer, D3D11_MAP_WRITE_NO_OVERWRITE, 2, 30);
    const UINT expected[4] = {1, 20, 30, 4};
    for (UINT i = 0; i < 4; i++)
        CHECK_EQ(read_word(gpu, buffer, i), expected[i]);
    RELEASE(buffer);
}

/* The first map follows the upload at once, before the GPU can have made it. */
static void appending_keeps_the_initial_data(struct gpu gpu)
{
    const UINT initial[4] = {1, 2, 3, 4};
    ID3D11Buffer *buffer = create_buffer(gpu, 4, D3D11_USAGE_DYNAMIC, initial);
    write_word(gpu, buffer, D3D11_MAP_WRITE_NO_OVERWRITE, 1, 20);
    CHECK_EQ(read_word(gpu, buffer, 0), 1);
    CHECK_EQ(read_word(gpu, buffer, 1), 20);
    RELEASE(buffer);
}

/* Each append is read by the GPU before the next, and they reach from the buffer's first page to its last. */
static void many_appends_all_arrive(struct gpu gpu)
{
    enum { APPENDS = 300, STEP = 997, WORDS = (APPENDS - 1) * STEP + 2 };
    ID3D11Buffer *dynamic = create_buffer(gpu, WORDS, D3D11_USAGE_DYNAMIC, NULL);
    ID3D11Buffer *history = create_buffer(gpu, 2 * APPENDS, D3D11_USAGE_DEFAULT, NULL);
    for (UINT i = 0; i < 2 * APPENDS; i++) {
        UINT index = i % APPENDS * STEP;
        D3D11_BOX word = {4 * index, 0, 0, 4 * index + 4, 1, 1};
        write_word(gpu, dynamic, index ? D3D11_MAP_WRITE_NO_OVERWRITE : D3D11_MAP_WRITE_DISCARD, index, ~i);
        ID3D11DeviceContext4_CopySubresourceRegion(gpu.context, RESOURCE(history), 0, 4 * i, 0, 0, RESOURCE(dynamic), 0,
                                                   &word);
    }
    for (UINT i = 0; i < 2 * APPENDS; i++)
        CHECK_EQ(read_word(gpu, history, i), ~i);
    for (UINT i = 0; i < APPENDS; i++)
        CHECK_EQ(read_word(gpu, dynamic, i * STEP), ~(APPENDS + i));

    /* A discard may write anywhere, and an append keeps that. */
    write_word(gpu, dynamic, D3D11_MAP_WRITE_DISCARD, WORDS - 2, 1);
    write_word(gpu, dynamic, D3D11_MAP_WRITE_NO_OVERWRITE, WORDS - 1, 2);
    CHECK_EQ(read_word(gpu, dynamic, WORDS - 2), 1);
    CHECK_EQ(read_word(gpu, dynamic, WORDS - 1), 2);

    /* It also keeps what a copy has put in the same page, and the append that came just before the copy. */
    D3D11_BOX first = {0, 0, 0, 4, 1, 1};
    write_word(gpu, dynamic, D3D11_MAP_WRITE_NO_OVERWRITE, WORDS - 3, 3);
    ID3D11DeviceContext4_CopySubresourceRegion(gpu.context, RESOURCE(dynamic), 0, 4 * (WORDS - 4), 0, 0,
                                               RESOURCE(history), 0, &first);
    write_word(gpu, dynamic, D3D11_MAP_WRITE_NO_OVERWRITE, WORDS - 5, 5);
    const UINT expected[5] = {2, 1, 3, ~0u, 5};
    for (UINT i = 0; i < 5; i++)
        CHECK_EQ(read_word(gpu, dynamic, WORDS - 1 - i), expected[i]);
    RELEASE(dynamic);
    RELEASE(history);
}

static void large_data_arrives_whole(struct gpu gpu)
{
    const UINT words = 10 << 20;
    UINT *data = malloc(4 * words);
    for (UINT i = 0; i < words; i++)
        data[i] = ~i;
    ID3D11Buffer *buffer = create_buffer(gpu, words, D3D11_USAGE_IMMUTABLE, data);
    free(data);
    for (UINT i = 0; i < words; i += words / 3)
        CHECK_EQ(read_word(gpu, buffer, i), ~i);
    RELEASE(buffer);
}

static void gdi_draws_on_a_texture(struct gpu gpu)
{
    D3D11_TEXTURE2D_DESC desc = {8, 8, 1, 1, DXGI_FORMAT_B8G8R8A8_UNORM, {1, 0}, 0, D3D11_BIND_RENDER_TARGET, 0,
                                 D3D11_RESOURCE_MISC_GDI_COMPATIBLE};
    ID3D11Texture2D *texture;
    IDXGISurface1 *surface;
    HDC dc;
    OK(ID3D11Device5_CreateTexture2D(gpu.device, &desc, NULL, &texture));
    clear(gpu, texture, RED);
    QUERY(texture, IDXGISurface1, &surface);
    OK(IDXGISurface1_GetDC(surface, FALSE, &dc));
    CHECK_EQ(GetPixel(dc, 7, 7), RGB(255, 0, 0));
    SetPixel(dc, 2, 1, RGB(0, 255, 0));
    OK(IDXGISurface1_ReleaseDC(surface, NULL));
    CHECK_EQ(read_pixel(gpu, texture, 2, 1) & 0xffffff, 0x00ff00);
    CHECK_EQ(read_pixel(gpu, texture, 1, 2), 0xffff0000);
    RELEASE(surface);
    RELEASE(texture);
}

void test_maps(void)
{
    struct gpu gpu = open_gpu();
    each_discard_keeps_its_own_data(gpu, 16, 200);
    each_discard_keeps_its_own_data(gpu, 128 << 10, 100);
    each_discard_keeps_its_own_data(gpu, 3 << 20, 16);
    appending_keeps_what_is_there(gpu);
    appending_keeps_the_initial_data(gpu);
    many_appends_all_arrive(gpu);
    large_data_arrives_whole(gpu);
    gdi_draws_on_a_texture(gpu);
    close_gpu(gpu);
}
